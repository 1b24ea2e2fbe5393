#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "actions/pin/demand.hpp"
#include "sources/leases/leases.hpp"
#include "sources/leases/waiters.hpp"

namespace gpuward::pin {

struct Waiter {
    sources::QueueTicket ticket;
    sources::RunNote note;
    std::optional<bool> is_stopped{}; // looked up only where it matters
};

/// The board at one moment, as one process sees it.
struct BoardView {
    std::vector<Waiter> waiters; // in order of arrival
    Gpus being_leased;
    std::vector<sources::LeaseHolder> holders;
    std::vector<sources::Sighting> sightings;
    std::vector<bool> encloses_us;           // for each holder
    std::optional<sources::NoteSlot> family; // of the leases within which we run
};

/// What this process has on the board as a waiter. The kernel does not show a process its own marks.
struct OwnQueueMarks {
    std::optional<Waiter> waiter;
    std::vector<sources::Sighting> sightings;
};

/// This process's dealings with leases. Without a board nobody holds or wants anything, and nothing is leased.
class LeaseClient {
public:
    enum class Role : std::uint8_t {
        looks,   // and takes nothing
        command, // becomes the command
        host,    // has loaded the library, and must not fork
    };

    explicit LeaseClient(std::optional<sources::LeaseBoard> board) : board_(board) {}
    static Result<LeaseClient> open(const sources::Origin& origin, Role role);

    /// `gpu_ids` are those of all GPUs. It reads the waiters whose tickets' marks are below `queue_end`.
    BoardView look(const std::vector<std::string>& gpu_ids, std::uint64_t queue_end);

    /// Leases `gpus`. False where, since `view`, another run has leased or gone for one of `watched`.
    Result<bool> take(const std::vector<std::string>& gpu_ids, const Gpus& gpus, const Want& want, const Gpus& watched,
                      const BoardView& view);
    /// After `take`: makes the lease cover all that this process starts, and outlast whatever a command closes.
    Result<> secure();
    /// For a host. The others' leases end with their processes.
    void release();

    sources::RunNote note_for(const Want& want, const BoardView& view) const;
    /// With a user's name from the directory server, where /etc/passwd has none.
    Lease describe(const sources::LeaseHolder& holder);
    RunOwner describe(const Waiter& waiter);
    /// 0 where it is out of sight.
    int pid_of(const Waiter& waiter);
    /// Whether another waiter is suspended, or has fallen silent.
    bool is_stopped(const sources::QueueTicket& ticket);

    const std::optional<sources::LeaseBoard>& board() const { return board_; }
    const sources::LiveProcesses& processes();
    bool is_own(const Waiter& waiter) const {
        return own_.waiter && own_.waiter->ticket.mark() == waiter.ticket.mark();
    }
    OwnQueueMarks& own_queue_marks() { return own_; }

private:
    std::vector<Waiter> read_waiters(std::uint64_t queue_end);
    void find_enclosing_leases(BoardView& view);
    bool is_contested(const std::vector<std::string>& gpu_ids, const Gpus& watched, const BoardView& view);
    Result<> put_on_gpus(sources::MarkKind kind, const std::vector<std::string>& ids);
    void remove_from_gpus(sources::MarkKind kind, const std::vector<std::string>& ids);
    void name_user(RunOwner& owner);

    std::optional<sources::LeaseBoard> board_;
    std::optional<sources::LiveProcesses> processes_;
    std::map<std::uint32_t, std::string> user_names_;
    std::map<std::uint64_t, sources::RunNote> waiters_notes_; // by ticket; they never change
    OwnQueueMarks own_;
    std::uint64_t inherited_tag_ = sources::own_tag();
    std::optional<sources::RunNote> note_; // of our lease
    std::vector<std::string> leased_ids_;
};

} // namespace gpuward::pin

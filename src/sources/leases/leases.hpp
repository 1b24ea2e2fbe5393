#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/snapshot.hpp"
#include "sources/leases/live_processes.hpp"
#include "sources/leases/run_note.hpp"
#include "sources/origin.hpp"

// Reading who has leased what.
namespace gpuward::sources {

/// GPUWARD_STATE_DIR; else a folder that every Linux has and no user can replace, or none under a root.
std::optional<std::string> lease_folder_for(const Origin& origin);

/// Whether any run holds or wants a GPU.
Result<bool> has_lease_marks(const std::string& folder);

/// Where a GPU's `claimed`, `held` and `kept` marks lie.
MarkRange marks_of_gpu(std::string_view gpu_id);
/// The value of each of them for one lease. Two never adjoin, which would merge their locks.
std::uint64_t lease_mark(std::string_view gpu_id, const RunNote& note);

/// How long a keeper lets the last processes of a command end before it says that they keep the lease.
constexpr Seconds keeper_settling_time{0.25};

struct LeaseHolder {
    std::uint64_t key = 0;     // the same on each of its GPUs
    int pid = 0;               // the command; 0 where it is out of sight
    int keeper = 0;            // 0 where it is gone or out of sight
    bool pid_is_claim = false; // only its note says so
    bool is_only_kept = false; // its command has closed the descriptor, or has ended
    std::optional<RunNote> note{};
    std::vector<int> gpus{};

    bool is_shared() const { return (key & 1) != 0; }
    NoteSlot slot() const { return (key >> 2) % note_slots; }
    /// Names a lease together with all that are nested in it.
    NoteSlot family() const { return note && note->outermost ? *note->outermost : slot(); }
};

/// `gpu_ids` are those of all GPUs, by index. A lease whose command has just ended may take a moment to show whether
/// it goes on.
std::vector<LeaseHolder> read_holders(const LeaseBoard& board, const std::vector<std::string>& gpu_ids,
                                      const LiveProcesses& processes);

/// The kernel does not always name a library's host. The PID in its note counts if that process has `tag`; else 0.
int proven_pid(const RunNote& note, std::uint64_t tag, const LiveProcesses& processes);

/// Names runs. A user whom /etc/passwd does not list is left unnamed, since a directory server can hang.
class RunNames {
public:
    explicit RunNames(const LiveProcesses& processes) : processes_(processes) {}

    Lease describe(const LeaseHolder& holder);
    /// A PID of 0 is out of sight.
    RunOwner owner(int pid);

private:
    const LiveProcesses& processes_;
    std::map<std::uint32_t, Reading<std::string>> users_;
};

struct LeasesAndQueue {
    std::vector<Lease> leases;
    QueueSize queue;
};

LeasesAndQueue read_leases(const std::string& folder, const std::vector<std::string>& gpu_ids);

} // namespace gpuward::sources

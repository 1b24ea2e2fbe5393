#pragma once

#include <optional>
#include <vector>

#include "base/units.hpp"
#include "sources/leases/run_note.hpp"

// The queue as it stands on the board.
namespace gpuward::sources {

constexpr std::size_t queue_limit = 4000;
static_assert(queue_limit < LeaseBoard::most_marks_in_a_search);

/// Waiters who see the node alike form a circle, in which the first looks out for all.
using QueueCircle = std::uint32_t;
constexpr int queue_circle_bits = 11;

/// A waiter's one mark in the queue. They lie in order of arrival.
struct QueueTicket {
    std::uint64_t since = 0;
    QueueCircle circle = 0;
    NoteSlot slot = 0;
    int pid = 0; // as the kernel names it

    std::uint64_t mark() const;
    static QueueTicket of(const Mark& mark);
};

/// Above every ticket's mark.
constexpr std::uint64_t whole_queue = MarkRange().end;

/// Those whose marks are below `end`, in order of arrival.
std::vector<QueueTicket> read_tickets(const LeaseBoard& board, std::uint64_t end = whole_queue);

// A waiter says again and again until when it can be counted on. One that is frozen, blocked, or suspended where we
// cannot see it falls silent, and is passed over until it is back.

Result<> put_pulse(const LeaseBoard& board, NoteSlot slot, Deadline until);
void remove_pulse(const LeaseBoard& board, NoteSlot slot);
bool has_pulse(const LeaseBoard& board, NoteSlot slot);

/// The first waiter of a circle says since when it has seen a GPU unfit, or in use without a lease. Nothing else tells
/// an obstacle that will pass, such as a job's last seconds, from one that stays.
struct Sighting {
    std::uint32_t gpu_hash = 0;
    QueueCircle circle = 0;
    bool is_unfit = false;
    std::uint64_t since = 0;

    static std::uint32_t hash_of(std::string_view gpu_id);
    std::uint64_t mark() const;
    bool operator==(const Sighting&) const = default;
};

std::vector<Sighting> read_sightings(const LeaseBoard& board);

} // namespace gpuward::sources

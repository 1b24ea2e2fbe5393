#include "sources/leases/waiters.hpp"

#include <algorithm>

namespace gpuward::sources {
namespace {

// A sighting is the GPU's hash (20 bits), the circle (11), whether it is unfit, and the time (28), to about a second.
constexpr int sighting_hash_bits = 20;
constexpr int sighting_time_bits = 28;
constexpr int sighting_time_shift = 7;

std::uint64_t take_bits(std::uint64_t& value, int count) {
    const std::uint64_t low = value % (std::uint64_t{1} << count);
    value >>= count;
    return low;
}

} // namespace

std::uint64_t QueueTicket::mark() const {
    return (since << queue_circle_bits | circle) << note_slot_bits | slot;
}

QueueTicket QueueTicket::of(const Mark& mark) {
    std::uint64_t rest = mark.value.value_or(0);
    const auto slot = static_cast<NoteSlot>(take_bits(rest, note_slot_bits));
    const auto circle = static_cast<QueueCircle>(take_bits(rest, queue_circle_bits));
    return {rest, circle, slot, mark.pid};
}

std::vector<QueueTicket> read_tickets(const LeaseBoard& board, std::uint64_t end) {
    std::vector<QueueTicket> tickets;
    board.search(MarkKind::queued, {0, end}, [&](const Mark& mark) {
        if (mark.value) tickets.push_back(QueueTicket::of(mark));
        return false;
    });
    std::ranges::sort(tickets, {}, &QueueTicket::mark);
    return tickets;
}

std::uint32_t Sighting::hash_of(std::string_view gpu_id) {
    return mark_hash(gpu_id) % (1U << sighting_hash_bits);
}

std::uint64_t Sighting::mark() const {
    const std::uint64_t what = (std::uint64_t{gpu_hash} << queue_circle_bits | circle) << 1 | (is_unfit ? 1 : 0);
    return what << sighting_time_bits | (since >> sighting_time_shift) % (1U << sighting_time_bits);
}

std::vector<Sighting> read_sightings(const LeaseBoard& board) {
    std::vector<Sighting> sightings;
    board.search(MarkKind::sighted, {}, [&](const Mark& mark) {
        if (!mark.value) return false;
        std::uint64_t rest = *mark.value;
        Sighting& sighting = sightings.emplace_back();
        sighting.since = take_bits(rest, sighting_time_bits) << sighting_time_shift;
        sighting.is_unfit = take_bits(rest, 1) != 0;
        sighting.circle = static_cast<QueueCircle>(take_bits(rest, queue_circle_bits));
        sighting.gpu_hash = static_cast<std::uint32_t>(rest);
        return false;
    });
    return sightings;
}

} // namespace gpuward::sources

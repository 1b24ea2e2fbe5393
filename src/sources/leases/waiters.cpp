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

/// From a time on. A pulse is the slot and an even number, so that two never adjoin. Its clock, unlike that of ages,
/// stands still while the machine sleeps.
MarkRange pulses_from(NoteSlot slot, Deadline time) {
    constexpr int pulse_time_bits = 40;
    const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(time.time_since_epoch()).count();
    return {(std::uint64_t{slot} << pulse_time_bits) + 2 * static_cast<std::uint64_t>(seconds),
            std::uint64_t{slot + 1} << pulse_time_bits};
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

Result<> put_pulse(const LeaseBoard& board, NoteSlot slot, Deadline until) {
    const std::uint64_t mark = pulses_from(slot, until).first;
    return board.put(MarkKind::pulse, mark).map([&] {
        board.remove(MarkKind::pulse, {pulses_from(slot, {}).first, mark});
    });
}

void remove_pulse(const LeaseBoard& board, NoteSlot slot) {
    board.remove(MarkKind::pulse, pulses_from(slot, {}));
}

bool has_pulse(const LeaseBoard& board, NoteSlot slot) {
    return board.has(MarkKind::pulse, pulses_from(slot, Clock::now()));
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

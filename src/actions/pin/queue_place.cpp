#include "actions/pin/queue_place.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace gpuward::pin {

using sources::MarkKind;
using sources::MarkRange;
using sources::QueueTicket;

constexpr Seconds longest_sleep{30};
constexpr Seconds usual_pulse = longest_sleep + Seconds(3);

QueuePlace::~QueuePlace() {
    if (!note_ || note_->pid != ::getpid()) return;
    withdraw_sightings();
    leases_.own_queue_marks().waiter.reset();
    board_.remove(MarkKind::queued, MarkRange::only(ticket_.mark()));
    sources::remove_pulse(board_, note_->slot);
    sources::remove_note(board_, note_->slot);
    if (tag_before_) sources::set_own_tag(*tag_before_);
}

Result<> QueuePlace::join(const Want& want, const NodeWatch& node, const BoardView& view) {
    const std::vector<QueueTicket> ahead = sources::read_tickets(board_);
    if (ahead.size() >= sources::queue_limit) return fail("the queue is full: {} runs are waiting", ahead.size());
    first_place_ = ahead.size() + 1;

    sources::RunNote note = leases_.note_for(want, view);
    // Marks tell time too coarsely to order a quick succession. One that lies far ahead has another clock.
    constexpr std::uint64_t most_time_ahead = 6000;
    for (const QueueTicket& other : ahead) {
        if (other.since < note.since + most_time_ahead) note.since = std::max(note.since, other.since + 1);
    }
    note.count = want.count;
    const Snapshot& snapshot = node.snapshot();
    if (want.candidates.size() < snapshot.gpus.size() || snapshot.gpus_hidden.value_or(false) || !want.count)
        note.gpu_words = sources::gpu_words_of(ids_of(snapshot, want.candidates));
    if (auto published = sources::publish_note(board_, note); !published) return published;
    note_ = note;
    if (note.in_library) tag_before_ = sources::set_own_tag(note.waiting_tag());

    ticket_ = {note.since, circle_of(node, view), note.slot, note.pid};
    bell_ = os::Doorbell::open(bell_name(ticket_));
    // One who cannot be rung for looks out for itself, and others must not count on it.
    if (!bell_) ticket_.circle ^= 1;
    keep_pulse(usual_pulse);
    leases_.own_queue_marks().waiter = {ticket_, note};
    return board_.put(MarkKind::queued, ticket_.mark()).map([&] {
        // Another may have come just before us since the queue was read.
        follow_the_one_ahead(sources::read_tickets(board_, ticket_.mark()));
        remember_sightings(view.sightings);
        if (const auto lookout = lookout_ahead()) ring_for(*lookout);
    });
}

std::string QueuePlace::bell_name(const QueueTicket& ticket) const {
    struct stat folder{};
    ::fstat(board_.descriptor(), &folder);
    return fmt::format("gpuward-queue-{:x}-{:x}-{:x}", folder.st_dev, folder.st_ino, ticket.mark());
}

void QueuePlace::follow_the_one_ahead(const std::vector<QueueTicket>& ahead) {
    waiters_ahead_ = static_cast<std::size_t>(std::ranges::count(ahead, ticket_.circle, &QueueTicket::circle));
    for (auto other = ahead.rbegin(); bell_ && other != ahead.rend(); ++other) {
        if (other->circle == ticket_.circle && bell_->follow(bell_name(*other))) return;
    }
}

std::optional<QueueTicket> QueuePlace::lookout_ahead() {
    std::optional<QueueTicket> found;
    board_.search(MarkKind::queued, {0, ticket_.mark()}, [&](const sources::Mark& mark) {
        const QueueTicket other = QueueTicket::of(mark);
        if (mark.value && other.circle == ticket_.circle && !leases_.is_stopped(other)) found = other;
        return found.has_value();
    });
    return found;
}

bool QueuePlace::sleep_until(Deadline deadline) {
    if (!bell_) {
        std::this_thread::sleep_until(deadline);
        keep_pulse(usual_pulse);
        return false;
    }
    // A lookout that ends is noticed at once. One that is suspended is noticed first by those just behind it.
    const Seconds pause = std::clamp(Seconds(static_cast<double>(waiters_ahead_)), Seconds(1), longest_sleep);
    const os::Doorbell::Heard heard = bell_->wait_until(std::min(deadline, deadline_after(pause)));
    if (heard.followed_left) follow_the_one_ahead(sources::read_tickets(board_, ticket_.mark()));
    if (waiters_ahead_ > 0 && waiters_ahead_ <= 2) remember_sightings(sources::read_sightings(board_));
    keep_pulse(usual_pulse);
    return heard.rang;
}

void QueuePlace::keep_pulse(Seconds at_least) {
    constexpr Seconds time_between_pulses{3};
    if (deadline_after(at_least) < pulse_ends_) return;
    const Deadline until = deadline_after(at_least + time_between_pulses);
    if (sources::put_pulse(board_, ticket_.slot, until)) pulse_ends_ = until;
}

void QueuePlace::ring_for(const QueueTicket& other) const {
    os::Doorbell::ring(bell_name(other));
}

void QueuePlace::remember_sightings(std::vector<sources::Sighting> sightings) {
    std::erase_if(sightings, [&](const sources::Sighting& each) { return each.circle != ticket_.circle; });
    // A lookout's marks go with it, just before we are needed.
    if (!sightings.empty() || lookout_ahead()) remembered_ = std::move(sightings);
}

void QueuePlace::publish_sightings(const std::vector<std::string>& gpu_ids, const Offers& offers) {
    std::vector<sources::Sighting>& own = leases_.own_queue_marks().sightings;
    const std::vector<sources::Sighting> published = std::exchange(own, {});
    const auto& earlier = published.empty() ? remembered_ : published;
    const auto note = [&](std::size_t gpu, bool is_unfit, bool may_begin) {
        const std::uint32_t hash = sources::Sighting::hash_of(gpu_ids[gpu]);
        const auto same = std::ranges::find_if(
            earlier, [&](const sources::Sighting& each) { return each.gpu_hash == hash && each.is_unfit == is_unfit; });
        if (same != earlier.end()) own.push_back(*same);
        if (same == earlier.end() && may_begin)
            own.push_back({hash, ticket_.circle, is_unfit, sources::mark_time_now()});
    };
    for (std::size_t gpu = 0; gpu < offers.size(); ++gpu) {
        const Offer& offer = offers[gpu];
        if (offer.unfit || offer.is_use_hidden) note(gpu, true, true);
        if (offer.outsiders.are_there) note(gpu, false, offer.leases.empty());
    }
    if (!offers.empty()) remembered_.clear();
    for (const sources::Sighting& each : own) {
        if (std::ranges::count(published, each) == 0) (void)board_.put(MarkKind::sighted, each.mark());
    }
    for (const sources::Sighting& each : published) {
        if (std::ranges::count(own, each) == 0) board_.remove(MarkKind::sighted, MarkRange::only(each.mark()));
    }
}

} // namespace gpuward::pin

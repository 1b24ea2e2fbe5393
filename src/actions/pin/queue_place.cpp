#include "actions/pin/queue_place.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace gpuward::pin {

using sources::MarkKind;
using sources::MarkRange;
using sources::QueueTicket;

QueuePlace::~QueuePlace() {
    if (!note_ || note_->pid != ::getpid()) return;
    withdraw_sightings();
    leases_.own_queue_marks().waiter.reset();
    board_.remove(MarkKind::queued, MarkRange::only(ticket_.mark()));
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
    leases_.own_queue_marks().waiter = {ticket_, note};
    return board_.put(MarkKind::queued, ticket_.mark()).map([&] {
        // Another may have come just before us since the queue was read.
        follow_the_one_ahead(sources::read_tickets(board_, ticket_.mark()));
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
        if (mark.value && other.circle == ticket_.circle && !leases_.processes().is_stopped(mark.pid)) found = other;
        return found.has_value();
    });
    return found;
}

bool QueuePlace::sleep_until(Deadline deadline) {
    if (!bell_) {
        std::this_thread::sleep_until(deadline);
        return false;
    }
    // A lookout that ends is noticed at once. One that is suspended is noticed first by those just behind it.
    const Seconds pause = std::clamp(Seconds(0.25) * static_cast<double>(waiters_ahead_), Seconds(0.5), Seconds(10));
    const os::Doorbell::Heard heard = bell_->wait_until(std::min(deadline, deadline_after(pause)));
    if (heard.followed_left) follow_the_one_ahead(sources::read_tickets(board_, ticket_.mark()));
    return heard.rang;
}

void QueuePlace::ring_for(const QueueTicket& other) const {
    os::Doorbell::ring(bell_name(other));
}

void QueuePlace::publish_sightings(const std::vector<std::string>& gpu_ids, const Offers& offers) {
    std::vector<sources::Sighting>& own = leases_.own_queue_marks().sightings;
    std::vector<sources::Sighting> before = std::exchange(own, {});
    const auto publish = [&](std::size_t gpu, bool is_unfit) {
        const sources::Sighting now{sources::Sighting::hash_of(gpu_ids[gpu]), ticket_.circle, is_unfit,
                                    sources::mark_time_now()};
        const auto same = std::ranges::find_if(before, [&](const sources::Sighting& each) {
            return each.gpu_hash == now.gpu_hash && each.is_unfit == is_unfit;
        });
        if (same != before.end()) {
            own.push_back(*same);
            before.erase(same);
        } else if (board_.put(MarkKind::sighted, now.mark())) {
            own.push_back(now);
        }
    };
    for (std::size_t gpu = 0; gpu < offers.size(); ++gpu) {
        const Offer& offer = offers[gpu];
        if (offer.unfit || offer.is_use_hidden) publish(gpu, true);
        if (offer.not_idle && offer.leases.empty()) publish(gpu, false);
    }
    for (const sources::Sighting& ended : before) board_.remove(MarkKind::sighted, MarkRange::only(ended.mark()));
}

} // namespace gpuward::pin

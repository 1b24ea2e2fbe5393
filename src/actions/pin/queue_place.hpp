#pragma once

#include <optional>

#include "actions/pin/outlook.hpp"
#include "os/doorbell.hpp"

namespace gpuward::pin {

/// A place in the queue, for as long as this object lives. Of each circle of waiters only the first looks out. The
/// others sleep until it rings for them, or until the one ahead of them leaves, so a long queue costs no more than a
/// short one.
class QueuePlace {
public:
    explicit QueuePlace(LeaseClient& leases) : leases_(leases), board_(*leases.board()) {}
    QueuePlace(const QueuePlace&) = delete;
    QueuePlace& operator=(const QueuePlace&) = delete;
    ~QueuePlace();

    Result<> join(const Want& want, const NodeWatch& node, const BoardView& view);

    const sources::QueueTicket& ticket() const { return ticket_; }
    /// On joining, from 1.
    std::size_t first_place() const { return first_place_; }
    /// Whether no waiter of our circle is ahead of us, suspended ones aside.
    bool is_lookout() { return !bell_ || !lookout_ahead(); }

    /// True where we were rung for. It may return early.
    bool sleep_until(Deadline deadline);
    /// Keeps us from being passed over for so long. Sleeping does so by itself.
    void keep_pulse(Seconds at_least);
    void ring_for(const sources::QueueTicket& other) const;
    /// Tells the other runs since when each GPU has been unfit, or in use without a lease.
    void publish_sightings(const std::vector<std::string>& gpu_ids, const Offers& offers);
    /// So that their ages carry on if we come to look out.
    void remember_sightings(std::vector<sources::Sighting> sightings);
    void withdraw_sightings() { publish_sightings({}, {}); }

private:
    std::string bell_name(const sources::QueueTicket& ticket) const;
    /// Any one who could be, which is nearly always the first.
    std::optional<sources::QueueTicket> lookout_ahead();
    void follow_the_one_ahead(const std::vector<sources::QueueTicket>& ahead);

    LeaseClient& leases_;
    const sources::LeaseBoard board_;
    std::optional<sources::RunNote> note_;
    sources::QueueTicket ticket_;
    std::size_t first_place_ = 0;
    std::size_t waiters_ahead_ = 0; // in our circle, when last counted
    std::vector<sources::Sighting> remembered_;
    Deadline pulse_ends_{};
    std::optional<os::Doorbell> bell_;
    std::optional<std::uint64_t> tag_before_;
};

} // namespace gpuward::pin

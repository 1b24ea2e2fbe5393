#pragma once

#include <functional>

#include "actions/pin/outlook.hpp"

namespace gpuward::pin {

/// Watches a node for as little CPU time as will do. Several times a second it makes sure that those who stand in the
/// way are still there. All else is read when one has left, and otherwise now and then.
class Lookout {
public:
    Lookout(NodeWatch& node, LeaseClient& leases) : node_(node), leases_(leases) {}

    /// Reads whatever is due. Where that could make a difference, it works out the whole queue and returns the
    /// result. `visit` is to `expect` each want that is waited for.
    const Outlook* look(const std::function<void(const QueueStep&)>& visit);
    void expect(const Want& want, const Offers& offers);
    /// Another waiter has come, or has been called.
    void doubt_board() { is_board_in_doubt_ = true; }

    Deadline next_look() const { return next_look_; }

private:
    /// Keeps a reading to a fixed share of the time, within limits.
    class Pace {
    public:
        Pace(double share, Seconds shortest, Seconds longest) : share_(share), shortest_(shortest), longest_(longest) {}

        /// With `advance`, so many readings may be taken early, and are made up for afterwards.
        bool is_due(int advance = 0) const { return Clock::now() + advance * rest_ >= next_; }
        void note(Clock::time_point began);

    private:
        double share_;
        Seconds shortest_, longest_, rest_{0};
        Deadline next_{};
    };

    bool has_anyone_left() const;
    /// True where it has read them.
    bool read_gpus_if_due();

    NodeWatch& node_;
    LeaseClient& leases_;
    Outlook outlook_;
    std::vector<std::uint64_t> tickets_in_the_way_;
    Pace board_{0.003, Seconds(0.5), Seconds(5)};
    Pace memory_{0.015, Seconds(0.1), Seconds(2)};
    Pace use_{0.007, Seconds(0.2), Seconds(10)};
    Pace health_{0.007, Seconds(1), Seconds(30)};
    Deadline health_stale_ = deadline_after(Seconds(30));
    Deadline eager_until_{};
    Deadline next_look_{};
    bool is_board_in_doubt_ = true;
    bool waits_for_use_ = false;
    bool waits_for_health_ = false;
};

} // namespace gpuward::pin

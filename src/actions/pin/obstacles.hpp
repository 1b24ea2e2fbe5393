#pragma once

#include <map>
#include <string>

#include "actions/pin/choice.hpp"
#include "actions/pin/lease_client.hpp"

namespace gpuward::pin {

/// What `Obstacles` wants to have been read.
constexpr Needs obstacle_needs = Needs::busy | Needs::memory | compute_process_needs;

/// Says why a demand cannot be met just now: who holds what, and how long it has sat unused.
class Obstacles {
public:
    explicit Obstacles(const config::ProcessSettings& daemons) : daemons_(daemons) {}

    /// Nothing records a GPU's past, so idleness counts from the first of these calls.
    void watch(const Snapshot& snapshot, Clock::time_point now);

    /// A line for each group of candidates with the same reason. Each starts with a newline.
    std::string describe(const Demand& demand, const Snapshot& snapshot, const Assessment& assessment,
                         LeaseClient& leases, bool heed_queue) const;

private:
    std::string idleness_of(int gpu) const;

    const config::ProcessSettings& daemons_;
    std::map<int, Clock::time_point> unused_since_;
    Clock::time_point latest_;
};

} // namespace gpuward::pin

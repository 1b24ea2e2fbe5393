#pragma once

#include <string>
#include <vector>

#include "actions/pin/outlook.hpp"
#include "base/display.hpp"

// The answer of `gpuward queue`.
namespace gpuward::pin {

struct ListedWaiter {
    RunOwner owner;
    std::string request;
    Seconds waited{0};
    std::string reason;
};

struct QueueListing {
    std::vector<Lease> leases;
    std::vector<ListedWaiter> waiters; // in order of arrival
};

QueueListing list_queue(const NodeWatch& node, LeaseClient& leases);

std::string queue_text(const QueueListing& listing, const Display& display);
std::string queue_json(const QueueListing& listing, const Snapshot& snapshot);

} // namespace gpuward::pin

#pragma once

#include "actions/pin/lease_client.hpp"
#include "actions/pin/offers.hpp"

namespace gpuward::pin {

/// Puts the leases into offers that were made from `snapshot`. Memory that a lease was promised and does not use yet
/// counts as taken. Memory that cannot be traced to its lease is so counted twice, and never too little.
void add_tenants(Offers& offers, const Snapshot& snapshot, const BoardView& view,
                 const sources::LiveProcesses& processes);

} // namespace gpuward::pin

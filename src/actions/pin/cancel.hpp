#pragma once

#include "actions/pin/lease_client.hpp"

namespace gpuward::pin {

/// Ends a waiter of the caller's own, or anyone's for root, and returns once it has left the queue. A `gpuward run`
/// gets SIGTERM. A program that waits in the library gets SIGINT, which a notebook survives.
Result<> cancel_waiter(int pid, LeaseClient& leases);

} // namespace gpuward::pin

#pragma once

#include <cerrno>

#include "os/task_pool.hpp"
#include "sources/round.hpp"

// Who has been given which GPUs. Nothing is read unless the request has Needs::allocations.
namespace gpuward::sources {

/// Whether a failed read shows that the file is not there for us, so that no allocation waits to be found in it.
constexpr bool is_lasting(int error) {
    return error == ENOENT || error == ENOTDIR || error == EACCES || error == EPERM;
}

/// Adds one for each running pod to which the kubelet gave GPUs.
void read_pod_allocations(Round& round);

/// Adds one for each of the snapshot's leases, once `round` is over.
void add_lease_allocations(Snapshot& snapshot, os::TaskPool& pool, const Round& round);

} // namespace gpuward::sources

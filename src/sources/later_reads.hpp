#pragma once

#include <memory>

#include "os/task_pool.hpp"
#include "sources/origin.hpp"
#include "sources/processes/names.hpp"
#include "sources/request.hpp"

// The reads that need the list of GPUs and processes, and so follow a round. Each has a deadline of its own.
namespace gpuward::sources {

/// `users` remembers the holders' names from one snapshot to the next.
void add_leases(Snapshot& snapshot, os::TaskPool& pool, const Request& request, const std::string& folder,
                const std::shared_ptr<UserNames>& users);

void add_heirs(Snapshot& snapshot, os::TaskPool& pool, const os::Folder& root, const Request& request);

} // namespace gpuward::sources

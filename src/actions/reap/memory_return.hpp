#pragma once

#include "actions/reap/outcome.hpp"
#include "model/snapshot.hpp"

namespace gpuward::reap {

/// For each GPU, whether what these local PIDs held or kept `before` is free `after`.
std::vector<MemoryReturn> compare_memory(const Snapshot& before, const Snapshot& after,
                                         const std::vector<std::string>& gpu_ids, const std::vector<int>& ended_pids);

} // namespace gpuward::reap

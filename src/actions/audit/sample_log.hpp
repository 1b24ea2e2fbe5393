#pragma once

#include <span>
#include <string>

#include "actions/audit/process_finder.hpp"

namespace gpuward::audit {

constexpr std::string_view log_heading =
    "time,elapsed_s,gpu,gpu_id,pid,local_pid,rank,name,memory_bytes,queues,"
    "gpu_memory_used_bytes,gpu_memory_total_bytes,busy_percent,power_w\n";

/// One CSV line for each process on each GPU, and one without a process for each GPU that has none.
std::string log_lines(const Snapshot& snapshot, std::span<const FoundProcess> all_found, Seconds elapsed);

} // namespace gpuward::audit

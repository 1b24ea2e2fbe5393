#pragma once

#include <optional>
#include <vector>

#include "model/snapshot.hpp"

// What counts as new since `check --ack`, and what that command records.
namespace gpuward::checks {

using CountMember = GpuNumbers::Count GpuNumbers::*;

/// The number as acknowledged. Nothing for another device in the slot, or a counter that has restarted since.
std::optional<std::uint64_t> acknowledged_number(const Snapshot& snapshot, const Gpu& gpu, CountMember member);

/// The events that came after the acknowledged part of the kernel's log.
std::vector<const KernelEvent*> unacknowledged_events(const Snapshot& snapshot);

/// The snapshot's acknowledgements, brought up to date for these GPUs. What could not be read keeps its earlier entry.
Acknowledged acknowledge(const Snapshot& snapshot, const std::vector<int>& gpus, bool whole_node);

} // namespace gpuward::checks

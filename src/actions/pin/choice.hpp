#pragma once

#include <optional>
#include <string>

#include "actions/pin/demand.hpp"

// Which GPUs to take. Leases are the caller's business.
namespace gpuward::pin {

/// What `objection_to` needs to judge the health of a GPU that is picked by a count, or else named.
Needs health_needs(bool is_picked);

/// Why the GPU's own state rules it out just now; none where it will do.
std::optional<std::string> objection_to(int gpu, const Demand& demand, const Snapshot& snapshot);

/// Those with memory or a queue there for compute work. A desktop's graphics clients do not count.
std::vector<const Process*> compute_processes_on(int gpu, const Snapshot& snapshot);

/// Surely without any such process.
bool is_unused(int gpu, const Snapshot& snapshot);

/// `leased` are the candidates that other runs have a right to. Prefers idle GPUs, then one hive and NUMA node, then
/// the tightest fit, which leaves whole hives for larger jobs.
std::optional<Gpus> choose(const Demand& demand, const Snapshot& snapshot, const Gpus& leased);

} // namespace gpuward::pin

#pragma once

#include <span>
#include <string>

#include "base/result.hpp"

// Changes to the calling process that the command inherits.
namespace gpuward::pin {

/// Narrows the CPU affinity, and never widens it.
Result<> bind_to_cpus(std::span<const int> cpus);
Result<> bind_to_memory(std::span<const int> numa_nodes);

/// Moves into a private mount namespace in which these files of /dev/dri do not exist.
Result<> hide_render_nodes(std::span<const std::string> paths);

} // namespace gpuward::pin

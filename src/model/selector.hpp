#pragma once

#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "model/gpu.hpp"
#include "model/needs.hpp"

namespace gpuward {

/// What must have been read for these selectors to be understood.
Needs selector_needs(std::string_view selectors);

/// Indexes in the order named, each once. A selector that matches nothing or could be read in two ways, or a UUID
/// that matches several GPUs, is a usage error that lists the candidates.
Result<std::vector<int>> select_gpus(std::string_view selectors, const std::vector<Gpu>& gpus);

} // namespace gpuward

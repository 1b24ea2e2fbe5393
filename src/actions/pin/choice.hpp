#pragma once

#include <optional>

#include "actions/pin/offers.hpp"

namespace gpuward::pin {

/// Prefers idle GPUs, then one hive and NUMA node, then the tightest fit, which leaves whole hives for larger jobs.
/// Of GPUs in use it takes the emptiest.
std::optional<Gpus> choose(const Want& want, const Snapshot& snapshot, const Offers& offers);

} // namespace gpuward::pin

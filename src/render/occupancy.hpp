#pragma once

#include <span>
#include <string_view>

#include "model/finding.hpp"
#include "model/snapshot.hpp"
#include "render/styled_text.hpp"

// The words in which every view tells a GPU's `idle`. The snapshot must have been through checks::add_availability.
namespace gpuward::render {

enum class Occupancy : std::uint8_t { free, held, unknown };

Occupancy occupancy_of(const Gpu& gpu);
std::string_view name_of(Occupancy occupancy);
Tone occupancy_tone(Occupancy occupancy);

/// "free: 7; held: 0-5; unknown: 6". It always says which are free, even if none is.
Line occupancy_line(const Snapshot& snapshot, std::span<const int> gpus);

/// "free, but fails ecc", for a free GPU that `run` would pass over for its health. Otherwise empty.
std::string why_unfit_though_free(const Gpu& gpu, const std::vector<Finding>& findings);

/// Why a GPU on which no process or lease is to be seen is not free. Empty where it is free, or its state says why.
Line why_not_free(const Gpu& gpu, const Snapshot& snapshot);

} // namespace gpuward::render

#pragma once

#include <optional>
#include <string>

#include "config/settings.hpp"
#include "model/snapshot.hpp"

namespace gpuward::reap {

/// Whether any of these selectors goes by a GPU's place in a list, which shifts when another GPU drops out.
bool goes_by_index(std::string_view selectors);

/// Fails where a GPU is missing or the gpu-count check fails, so that an index could name a neighbour's GPU.
Result<> confirm_numbering(const Snapshot& snapshot, config::Settings settings);

/// What confirm_numbering needs to have been read.
constexpr Needs numbering_needs = Needs::name | Needs::board | Needs::past | Needs::gres;

} // namespace gpuward::reap

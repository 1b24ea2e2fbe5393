#pragma once

#include <optional>
#include <string>

#include "config/settings.hpp"
#include "model/snapshot.hpp"
#include "sources/origin.hpp"

namespace gpuward::reap {

/// Whether any of these selectors goes by a GPU's place in a list, which shifts when another GPU drops out.
bool goes_by_index(std::string_view selectors);

/// Fails where a GPU is missing or the gpu-count check fails, so that an index could name a neighbour's GPU.
/// The snapshot must have been read with Needs::board.
Result<> confirm_numbering(const sources::Origin& origin, const Snapshot& snapshot, config::Settings settings,
                           const std::optional<std::string>& state_folder);

} // namespace gpuward::reap

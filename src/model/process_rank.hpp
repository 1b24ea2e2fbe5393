#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/environment.hpp"
#include "base/reading.hpp"

namespace gpuward {

/// The variables in which one launcher numbers its processes. Those that it lacks are empty.
struct RankVariables {
    std::string_view rank; // in the whole job
    std::string_view local_rank;
    std::string_view local_count;
};

/// Inner launchers come first.
std::span<const RankVariables> launcher_variables();

/// The innermost launcher's rank in the whole job, or on this node where it gives only that. It holds nothing where no
/// launcher's variable is set, and is `invalid` where none of those that are set is a number.
Reading<std::optional<int>> rank_in(const Environment& environment);

} // namespace gpuward

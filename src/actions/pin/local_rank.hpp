#pragma once

#include <optional>
#include <string_view>

#include "base/environment.hpp"
#include "base/result.hpp"

namespace gpuward::pin {

/// A process's place among those that its launcher started on this node.
struct LocalRank {
    std::string_view variable;
    std::size_t rank = 0;
    std::optional<std::size_t> count{};
    bool from_slurm = false;
};

/// Where launchers are nested, the inner one's.
Result<LocalRank> find_local_rank(const Environment& environment);

/// Whether Slurm has already dealt the node's GPUs out among the tasks, leaving this one `own_gpus`.
bool slurm_bound_gpus(const Environment& environment, std::size_t own_gpus);

} // namespace gpuward::pin

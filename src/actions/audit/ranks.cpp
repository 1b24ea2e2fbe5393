#include "actions/audit/ranks.hpp"

#include <limits>

#include "base/environment.hpp"
#include "base/text.hpp"

namespace gpuward::audit {
namespace {

std::optional<int> parse_rank(std::string_view text) {
    const auto number = parse_unsigned(text);
    if (!number || *number > std::numeric_limits<int>::max()) return std::nullopt;
    return static_cast<int>(*number);
}

/// From torchrun, Paddle, MPI or Slurm. The innermost launcher's comes first.
std::optional<int> rank_in(const Environment& environment) {
    for (const std::string_view name :
         {"RANK", "PADDLE_TRAINER_ID", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID",
          "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
        if (const auto rank = parse_rank(find_variable(environment, name).value_or(""))) return rank;
    }
    return std::nullopt;
}

} // namespace

std::optional<int> RankReader::rank_of(int pid) {
    if (!environments_) environments_.emplace(root_, timeout_);
    return rank_in(environments_->of(pid));
}

} // namespace gpuward::audit

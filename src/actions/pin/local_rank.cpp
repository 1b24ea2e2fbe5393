#include "actions/pin/local_rank.hpp"

#include "base/text.hpp"
#include "model/process_rank.hpp"

namespace gpuward::pin {

Result<LocalRank> find_local_rank(const Environment& environment) {
    for (const RankVariables& names : launcher_variables()) {
        const std::string_view text = find_variable(environment, names.local_rank).value_or("");
        if (names.local_rank.empty() || text.empty()) continue;
        const auto rank = parse_unsigned(text);
        if (!rank) return fail("{} is '{}', which is not a rank", names.local_rank, text);
        return LocalRank{names.local_rank, *rank,
                         parse_unsigned(find_variable(environment, names.local_count).value_or("")),
                         names.local_rank.starts_with("SLURM")};
    }
    return fail(
        "--per-rank found no local rank. Put it after the launcher, as in `mpirun gpuward run --per-rank -- COMMAND`. "
        "It reads LOCAL_RANK, PADDLE_LOCAL_RANK, OMPI_COMM_WORLD_LOCAL_RANK, MPI_LOCALRANKID and SLURM_LOCALID");
}

bool slurm_bound_gpus(const Environment& environment, std::size_t own_gpus) {
    const auto value = [&](std::string_view name) { return find_variable(environment, name).value_or(""); };
    const std::string binding = fmt::format("{}{}", value("SLURM_GPU_BIND"), value("SLURM_TRES_BIND"));
    if (contains(binding, "none")) return false;
    return !value("SLURM_GPUS_PER_TASK").empty() || contains(value("SLURM_TRES_PER_TASK"), "gpu") ||
           contains(binding, "per_task") || contains(binding, "single") ||
           parse_unsigned(value("SLURM_GPUS_ON_NODE")).value_or(0) > own_gpus;
}

} // namespace gpuward::pin

#include "actions/pin/local_rank.hpp"

#include "base/text.hpp"

namespace gpuward::pin {
namespace {

struct RankVariables {
    std::string_view rank;
    std::string_view count;
};

// Inner launchers first: torchrun runs under mpirun or srun, and under salloc every MPI rank has SLURM_LOCALID=0.
constexpr RankVariables launcher_variables[] = {
    {"LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {"PADDLE_LOCAL_RANK", "PADDLE_LOCAL_SIZE"},
    {"PADDLE_RANK_IN_NODE", ""},
    {"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"},
    {"MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    {"PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"},
    {"SLURM_LOCALID", ""},
};

} // namespace

Result<LocalRank> find_local_rank(const Environment& environment) {
    for (const RankVariables& names : launcher_variables) {
        const std::string_view text = find_variable(environment, names.rank).value_or("");
        if (text.empty()) continue;
        const auto rank = parse_unsigned(text);
        if (!rank) return fail("{} is '{}', which is not a rank", names.rank, text);
        return LocalRank{names.rank, *rank, parse_unsigned(find_variable(environment, names.count).value_or("")),
                         names.rank.starts_with("SLURM")};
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

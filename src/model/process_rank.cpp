#include "model/process_rank.hpp"

#include <limits>

#include "base/text.hpp"

namespace gpuward {

std::span<const RankVariables> launcher_variables() {
    // torchrun runs under mpirun or srun, and under salloc every MPI rank has SLURM_LOCALID=0.
    static constexpr RankVariables launchers[] = {
        {"RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
        {"PADDLE_TRAINER_ID", "PADDLE_LOCAL_RANK", "PADDLE_LOCAL_SIZE"},
        {"", "PADDLE_RANK_IN_NODE", ""},
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
        {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"},
        {"PMI_RANK", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
        {"PALS_RANKID", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"},
        {"PMIX_RANK", "", ""},
        {"SLURM_PROCID", "SLURM_LOCALID", ""},
    };
    return launchers;
}

Reading<std::optional<int>> rank_in(const Environment& environment) {
    bool any_is_set = false;
    for (const RankVariables& launcher : launcher_variables()) {
        for (const std::string_view name : {launcher.rank, launcher.local_rank}) {
            const std::string_view text = name.empty() ? "" : find_variable(environment, name).value_or("");
            const auto rank = parse_unsigned(text);
            if (rank && *rank <= std::numeric_limits<int>::max()) return std::optional(static_cast<int>(*rank));
            any_is_set = any_is_set || !text.empty();
        }
    }
    if (any_is_set) return Missing::invalid;
    return std::optional<int>();
}

} // namespace gpuward

#include "launch/audit/ranks.hpp"

#include <limits>

#include "base/environment.hpp"
#include "base/text.hpp"

namespace gpuward::launch::audit {
namespace {

std::optional<int> parse_rank(std::string_view text) {
    const auto number = parse_unsigned(text);
    if (!number || *number > std::numeric_limits<int>::max()) return std::nullopt;
    return static_cast<int>(*number);
}

/// The rank that torchrun, Paddle, MPI or Slurm gave a process. The innermost launcher's comes first.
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
    if (has_hung_) return std::nullopt;
    if (!worker_) {
        const auto answer = [this](std::string_view asked) {
            const auto entries = root_.read(fmt::format("proc/{}/environ", asked), os::ReadMode::head);
            const auto rank = rank_in(parse_environment(entries.value_or("")));
            return rank ? std::to_string(*rank) : std::string();
        };
        auto started = os::Worker::start(answer, {root_.tree_descriptor()});
        if (!started) return std::nullopt;
        worker_.emplace(std::move(*started));
    }
    const auto answer = worker_->ask(std::to_string(pid), deadline_after(timeout_));
    has_hung_ = !answer;
    return answer ? parse_rank(*answer) : std::nullopt;
}

} // namespace gpuward::launch::audit

#include "actions/reap/plan.hpp"

#include <algorithm>

#include "checks/occupants.hpp"
#include "model/attribution.hpp"
#include "model/workload.hpp"

namespace gpuward::reap {
namespace {

struct Sparing {
    std::string reason;
    bool doubtful = false;
};

std::string whose_work(const Workload& work) {
    if (work.is_trusted_job()) return "another job's";
    return work.kind == WorkloadKind::pod ? "a pod's" : "not in the job";
}

std::optional<Sparing> spare_unknown(const Process& process) {
    if (process.alive == false) {
        if (process.holder_pid) return Sparing{"it has already ended"};
        return Sparing{"it has ended, and no process is sure to be the one that keeps its memory", true};
    }
    if (!process.local_pid) return Sparing{"it is not sure to be in our PID namespace; run on the host", true};
    if (!process.alive || !process.start_ticks || !process.uid) return Sparing{"who it is cannot be read", true};
    if (process.owner.unknown) return Sparing{"its job cannot be read", true};
    return std::nullopt;
}

std::optional<Sparing> spare_listed(const Process& process, const config::ReapSettings& settings) {
    if (*process.local_pid == 1) return Sparing{"it is PID 1"};
    if (checks::is_excused_by_name(process, settings.spare, settings.spare_up_to))
        return Sparing{"its name is in reap.spare"};
    const auto is_its_user = [&](const std::string& user) {
        return user == std::to_string(*process.uid) || (process.user && user == *process.user);
    };
    if (std::ranges::any_of(settings.spare_users, is_its_user)) {
        return Sparing{"its user is in reap.spare_users"};
    }
    return std::nullopt;
}

std::optional<Sparing> spare_others(const Process& process, const Aim& aim, const std::vector<int>& gpus) {
    // A job or pod inside a container always protects a process, but condemns it only where it is trusted.
    const Ownership owner = process.shown_owner();
    const Workload work = Workload::of(owner);
    const bool is_inner = work.is_job(aim.job) && !Workload::of(process.owner).is_job(aim.job);
    if (work.is_job(aim.job) && (!is_inner || aim.trusts_containers)) return std::nullopt;
    const bool is_claimed = is_inner || (!aim.job.empty() && owner.slurm_job == aim.job);
    const bool is_users = aim.uid && *aim.uid == *process.uid;
    const bool in_pod = !owner.pod_uid.empty();
    const bool is_shielded = (work.is_trusted_job() || in_pod) && aim.spare_other_jobs;
    if (is_claimed && (is_shielded || !(is_users || aim.everyone))) {
        return Sparing{is_inner ? "its job is inside a container; run there, or set trust_containers"
                                : "only its own environment says that it is in the job",
                       true};
    }
    if (!is_users && !aim.everyone) return Sparing{aim.uid ? "it is another user's" : "it is " + whose_work(work)};
    if (is_shielded || (in_pod && !aim.everyone)) return Sparing{"it is " + whose_work(work)};
    const auto main = main_gpu(process);
    if ((work.is_trusted_job() || in_pod) && main && std::ranges::count(gpus, *main) == 0) {
        return Sparing{fmt::format("it is {}, and works on GPU {}", whose_work(work), *main)};
    }
    return std::nullopt;
}

} // namespace

ReapPlan plan_reap(const Snapshot& snapshot, const Aim& aim, const config::ReapSettings& settings) {
    const std::vector<int> gpus = indexes_of(snapshot, aim.gpu_ids);
    ReapPlan plan;
    for (const Process& process : snapshot.processes) {
        Occupant occupant{process};
        std::erase_if(occupant.process.gpus, [&](const GpuUse& use) { return std::ranges::count(gpus, use.gpu) == 0; });
        const auto& uses = occupant.process.gpus;
        if (uses.empty()) continue;
        auto sparing = spare_unknown(process);
        if (!sparing) sparing = spare_listed(process, settings);
        if (!sparing) sparing = spare_others(process, aim, gpus);
        if (!sparing && std::ranges::all_of(uses, [&](const GpuUse& use) {
                return checks::is_in_doubt(use, snapshot.gpus[use.gpu]);
            })) {
            sparing = Sparing{"whether it uses the GPU cannot be read", true};
        }
        if (sparing) {
            occupant.spared_because = std::move(sparing->reason);
            occupant.doubtful = sparing->doubtful;
        }
        (sparing ? plan.spared : plan.targets).push_back(std::move(occupant));
    }
    return plan;
}

} // namespace gpuward::reap

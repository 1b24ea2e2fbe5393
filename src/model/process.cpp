#include "model/process.hpp"

namespace gpuward {

const GpuUse* Process::use_of(int gpu) const {
    for (const GpuUse& use : gpus) {
        if (use.gpu == gpu) return &use;
    }
    return nullptr;
}

Ownership Process::shown_owner() const {
    Ownership shown = owner;
    if (!inner_work) return shown;
    const std::string& job = inner_work->slurm_job;
    const std::string& step = inner_work->slurm_step;
    shown.slurm_sluid = inner_work->slurm_sluid;
    if (!step.empty() || (!job.empty() && job != shown.slurm_job)) shown.slurm_step = step;
    if (!job.empty()) {
        shown.slurm_job = job;
        shown.job_from_environment = false;
    }
    if (inner_work->pod_uid != shown.pod_uid) {
        shown.pod_uid = inner_work->pod_uid;
        shown.container_id = inner_work->container_id;
        shown.pod_name.clear();
        shown.pod_namespace.clear();
    }
    return shown;
}

void trust_containers(std::vector<Process>& processes) {
    for (Process& process : processes) {
        if (process.inner_work) process.owner = process.shown_owner();
    }
}

Reading<std::uint64_t> Process::memory_bytes() const {
    if (!reported_memory_bytes.missing_as(Missing::unsupported)) return reported_memory_bytes;
    std::uint64_t total = 0;
    for (const GpuUse& use : gpus) {
        if (!use.memory_bytes) return use.memory_bytes;
        total += *use.memory_bytes;
    }
    return total;
}

} // namespace gpuward

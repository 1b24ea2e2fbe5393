#include "model/workload.hpp"

namespace gpuward {

Workload Workload::of(const Ownership& owner) {
    if (!owner.slurm_job.empty() && !owner.job_from_environment) {
        return {WorkloadKind::slurm_job, owner.slurm_job, true, owner.slurm_sluid};
    }
    if (!owner.slurm_sluid.empty()) return {WorkloadKind::slurm_job, owner.slurm_sluid, true, owner.slurm_sluid};
    if (!owner.pod_uid.empty()) return {WorkloadKind::pod, owner.pod_uid, true};
    if (!owner.container_id.empty()) return {WorkloadKind::container, owner.container_id, !owner.container_is_claim};
    if (!owner.slurm_job.empty()) return {WorkloadKind::slurm_job, owner.slurm_job, false};
    return {};
}

Ownership ownership_of(const kernel::CgroupOwner& cgroup) {
    return {.slurm_job = cgroup.slurm_job,
            .slurm_step = cgroup.slurm_step,
            .slurm_sluid = cgroup.slurm_sluid,
            .pod_uid = cgroup.pod_uid,
            .container_id = cgroup.container_id,
            .container_is_claim = cgroup.container_is_claim};
}

std::string user_of(const Process& process) {
    if (process.user) return *process.user;
    return process.uid ? std::to_string(*process.uid) : std::string();
}

} // namespace gpuward

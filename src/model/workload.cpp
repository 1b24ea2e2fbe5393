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

std::string_view name_of(WorkloadKind kind) {
    constexpr std::string_view names[] = {"user", "slurm_job", "pod", "container"};
    return names[static_cast<int>(kind)];
}

Holder Holder::of(const Ownership& owner, const std::string& user) {
    const Workload work = Workload::of(owner);
    const bool is_only_a_claim = work.kind == WorkloadKind::slurm_job && !work.trusted;
    if (work.kind == WorkloadKind::none || is_only_a_claim) return {WorkloadKind::none, user, user};
    if (work.kind == WorkloadKind::pod) return {work.kind, work.id, user, owner.pod_namespace, owner.pod_name};
    return {work.kind, work.id, user};
}

std::string Holder::describe() const {
    if (kind == WorkloadKind::none) return name;
    if (kind == WorkloadKind::pod)
        return "pod " + (pod_name.empty() ? name.substr(0, 8) : pod_namespace + "/" + pod_name);
    const std::string what = kind == WorkloadKind::slurm_job ? "job " + name : "container " + name.substr(0, 12);
    return user.empty() ? what : what + " of " + user;
}

std::string user_of(const Process& process) {
    if (process.user) return *process.user;
    return process.uid ? std::to_string(*process.uid) : std::string();
}

} // namespace gpuward

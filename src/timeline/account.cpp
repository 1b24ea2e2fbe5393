#include "timeline/account.hpp"

#include "model/workload.hpp"

namespace gpuward::timeline {
namespace {

/// A name can be missing from one process or one sample, so each is taken from the first that has it.
void learn_names(Ownership& known, const Ownership& seen) {
    if (known.slurm_job.empty()) known.slurm_job = Workload::of(seen).job_number();
    for (const auto name : {&Ownership::slurm_sluid, &Ownership::pod_uid, &Ownership::pod_name,
                            &Ownership::pod_namespace, &Ownership::container_id}) {
        if ((known.*name).empty()) known.*name = seen.*name;
    }
}

/// What happens on a GPU while the workload is away from it is not the workload's.
template <class Meter>
void interrupt_all_but(std::map<std::string, Meter>& meters, const std::set<std::string>& held) {
    for (auto& [id, meter] : meters) {
        if (!held.contains(id)) meter.interrupt();
    }
}

} // namespace

void Account::add(const WorkloadUse& use, WallTime time, Seconds at) {
    const auto held_before = std::exchange(held_gpus, {});
    std::set<std::string> devices;
    for (const auto& [index, gpu] : use.gpus) {
        const std::string& id = *held_gpus.insert(gpu->id()).first;
        if (held_before.contains(id)) gpu_seconds += (at - duration).count();
        loads[id].add(gpu->partition_busy_percent.or_else(gpu->busy_percent), at);
        const auto [device, is_first_of_device] = devices.insert(gpu->device_id());
        if (is_first_of_device) meters[*device].add(gpu->energy_j, gpu->power_w, at, gpu->power_cap_w);
    }
    interrupt_all_but(loads, held_gpus);
    interrupt_all_but(meters, devices);
    for (const Process* process : use.processes) {
        learn_names(owner, process->owner);
        if (std::string user = user_of(*process); !user.empty()) users.insert(std::move(user));
    }
    peak_memory_bytes = peak_of(peak_memory_bytes, use.memory_bytes);
    sharing = std::max(sharing, use.sharing);
    end = time;
    duration = at;
}

Mean Account::busy_percent() const {
    Mean pooled;
    if (sharing == Sharing::shared) return pooled;
    for (const auto& [id, load] : loads) pooled += load;
    return pooled;
}

Reading<double> Account::energy_j() const {
    if (sharing == Sharing::shared) return Missing::unsupported;
    Energy pooled;
    for (const auto& [device, meter] : meters) pooled += meter.total();
    return pooled.joules();
}

} // namespace gpuward::timeline

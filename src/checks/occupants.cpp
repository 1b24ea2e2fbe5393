#include "checks/occupants.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "checks/hardware.hpp"
#include "model/workload.hpp"

namespace gpuward::checks {

std::string describe_process(const Process& process) {
    const std::optional<int> pid = process.pid ? process.pid : process.local_pid;
    std::string number = pid ? fmt::format("PID {}", *pid) : "PID unknown";
    if (process.alive == false) {
        return process.holder_pid ? fmt::format("dead {} (kept by PID {})", number, *process.holder_pid)
                                  : "dead " + number;
    }
    if (!process.name) return number;
    const Ownership owner = process.shown_owner();
    std::string whose;
    if (!owner.slurm_job.empty()) {
        whose = ", job " + owner.slurm_job;
    } else if (!owner.pod_uid.empty()) {
        whose = ", pod " + (owner.pod_name.empty() ? owner.pod_uid : owner.pod_name);
    } else if (process.user) {
        whose = ", user " + *process.user;
    }
    return fmt::format("{} ({}{})", *process.name, number, whose);
}

std::string describe_processes(const std::vector<const Process*>& processes) {
    constexpr std::size_t most_named = 3;
    std::vector<std::string> names;
    for (std::size_t at = 0; at < std::min(processes.size(), most_named); ++at)
        names.push_back(describe_process(*processes[at]));
    return join(names, ", ") +
           (processes.size() > most_named ? fmt::format(" and {} more", processes.size() - most_named) : "");
}

bool is_excused_by_name(const Process& process, std::span<const std::string> names, std::uint64_t most_bytes) {
    constexpr std::size_t kept_by_kernel = 15;
    const auto is_its_name = [&](const std::string& name) {
        return *process.name == name || *process.name == std::string_view(name).substr(0, kept_by_kernel);
    };
    const auto is_much = [&](const GpuUse& use) { return use.memory_bytes.value_or(0) > most_bytes; };
    return process.name && std::ranges::any_of(names, is_its_name) &&
           !Workload::of(process.shown_owner()).is_trusted_job() && std::ranges::none_of(process.gpus, is_much);
}

bool is_in_doubt(const GpuUse& use, const Gpu& gpu) {
    return gpu.source == GpuSource::sysfs && !use.memory_bytes && use.queues.value_or(0) == 0 &&
           use.gtt_bytes.value_or(0) == 0;
}

bool should_have_kfd_node(const Subject& subject) {
    const Gpu& gpu = subject.gpu;
    if (gpu.source != GpuSource::sysfs) return false;
    return !is_desktop_card(gpu) || gpu.kfd_node || !gpu.kfd_gpu_id.missing_as(Missing::unsupported) ||
           subject.twins_have(&Gpu::kfd_gpu_id);
}

Occupants occupants_of(const Subject& subject) {
    Occupants occupants;
    for (const Process& process : subject.snapshot().processes) {
        const GpuUse* use = process.use_of(subject.gpu.index);
        if (use == nullptr) continue;
        if (is_excused_by_name(process, subject.limits.processes.ignore, subject.limits.processes.ignore_up_to)) {
            occupants.ignored.push_back(&process);
        } else {
            (is_in_doubt(*use, subject.gpu) ? occupants.unreadable : occupants.counted).push_back(&process);
        }
    }
    return occupants;
}

std::optional<std::uint64_t> unowned_memory(const Gpu& gpu, const config::MemorySettings& idle) {
    const std::uint64_t bytes = gpu.memory_unattributed_bytes.value_or(0);
    const std::uint64_t baseline = idle.baseline.value_or(idle_memory_bytes(gpu));
    return bytes - std::min(bytes, baseline) > idle.allowance ? std::optional(bytes) : std::nullopt;
}

std::optional<std::uint64_t> unowned_device_memory(const Snapshot& snapshot, const Gpu& gpu,
                                                   const config::MemorySettings& idle) {
    if (!gpu.partition || gpu.source != GpuSource::sysfs || gpu.shares_system_memory) return std::nullopt;
    std::uint64_t unowned = gpu.device_memory_used_bytes.value_or(0);
    std::uint64_t held = 0;
    std::uint64_t partitions = 0;
    for (const Gpu& other : snapshot.gpus) {
        if (!same_device(other, gpu)) continue;
        if (!other.memory_used_bytes) return std::nullopt;
        const std::uint64_t own = std::min(*other.memory_used_bytes, unowned);
        unowned -= own;
        held += own;
        ++partitions;
    }
    // Working neighbours have page tables, and allocate between the reading of the device and that of their records.
    const std::uint64_t leeway = partitions * overhead_per_partition + held / 8;
    std::uint64_t excess = unowned - std::min(unowned, leeway);
    excess -= std::min(excess, idle.baseline.value_or(idle_memory_bytes(gpu)));
    return excess > idle.allowance ? std::optional(unowned) : std::nullopt;
}

bool nvidia_memory_adds_up(const Gpu& gpu, const config::MemorySettings& idle) {
    const auto& rest = gpu.memory_unattributed_bytes;
    // Where the memory is a NUMA node, this reason shows that the GPU's list was read.
    const bool adds_up =
        rest ? !unowned_memory(gpu, idle) : gpu.memory_numa_node && rest.missing_as(Missing::unsupported);
    return gpu.vendor == Vendor::nvidia && gpu.state == GpuState::active && adds_up;
}

bool lists_all_that_matter(const Snapshot& snapshot, const Gpu& gpu, const config::MemorySettings& idle) {
    if (snapshot.processes_complete) return true;
    if (gpu.vendor == Vendor::nvidia) return snapshot.host_pids_visible && nvidia_memory_adds_up(gpu, idle);
    if (gpu.source != GpuSource::sysfs) return false;
    // Each of these figures is known only where the driver's list was read whole.
    if (gpu.partition) return gpu.memory_used_bytes.known();
    return gpu.memory_unattributed_bytes && !is_desktop_card(gpu) && !unowned_memory(gpu, idle);
}

bool sees_all_processes(Subject& subject, const Occupants& occupants, std::string_view rule) {
    const Snapshot& snapshot = subject.snapshot();
    if (!snapshot.gpus_complete && !subject.gpu.kfd_gpu_id && subject.gpu.source == GpuSource::sysfs) {
        subject.lacks(Missing::invalid, rule, "KFD node");
        return false;
    }
    // The driver files each process's memory under this id.
    if (should_have_kfd_node(subject) && !subject.has(subject.gpu.kfd_gpu_id, rule, "KFD node", true)) return false;
    if (!occupants.unreadable.empty()) {
        subject.add(Verdict::unknown, {rule}, "cannot read what is held by " + describe_processes(occupants.unreadable),
                    "Look at it with gpuward ps --all.");
    } else if (lists_all_that_matter(snapshot, subject.gpu, subject.limits.memory)) {
        return true;
    } else if (snapshot.is_confined()) {
        subject.lacks_privilege(rule, "none in sight, but processes of other users or containers could be hidden");
    } else {
        subject.add(Verdict::unknown, {rule}, "the list of processes could not be read in full",
                    "gpuward ps says why.");
    }
    return false;
}

} // namespace gpuward::checks

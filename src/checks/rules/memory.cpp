#include <algorithm>
#include <iterator>

#include "base/text.hpp"
#include "checks/hardware.hpp"
#include "checks/occupants.hpp"

namespace gpuward::checks {
namespace {

std::uint64_t saturating_sum(std::uint64_t left, std::uint64_t right) {
    return left + std::min(right, UINT64_MAX - left);
}

std::uint64_t held_by(const std::vector<const Process*>& processes, const Gpu& gpu) {
    std::uint64_t bytes = 0;
    for (const Process* process : processes) bytes = saturating_sum(bytes, process->use_of(gpu.index)->own_bytes());
    return bytes;
}

void judge_use(Subject& subject, const Occupants& occupants, std::uint64_t used, std::uint64_t baseline) {
    const Gpu& gpu = subject.gpu;
    const std::uint64_t limit =
        saturating_sum(saturating_sum(baseline, subject.limits.memory.allowance), held_by(occupants.ignored, gpu));
    const std::string amount = fmt::format("{} in use (limit {})", format_bytes(used), format_bytes(limit));
    const Measured measured{"used", used, limit};
    const std::uint64_t held = std::min(held_by(occupants.counted, gpu), used);
    if (used <= limit) {
        subject.add(Verdict::pass, measured, amount);
    } else if (!occupants.counted.empty()) {
        const std::string rest =
            used - held > limit ? fmt::format("; no process owns {}", format_bytes(used - held)) : "";
        subject.add(Verdict::fail, measured,
                    fmt::format("{}, {} of it by {}{}", amount, format_bytes(held),
                                describe_processes(occupants.counted), rest),
                    fmt::format("See gpuward ps --gpus {}; gpuward reap ends leftovers.", gpu.id()));
    } else if (subject.snapshot().processes_complete && occupants.unreadable.empty()) {
        subject.add(Verdict::fail, measured, amount + ", and no process owns it",
                    "If it is not freed within a minute, " + reset_advice(gpu) + ".");
    } else {
        subject.add(Verdict::fail, measured,
                    amount + "; no visible process owns it, but some may be hidden from this user",
                    "Run the check as root, on the host, to see who holds it.");
    }
}

/// Where the GPU's own figure says nothing about leftovers, what its processes hold is all there is to go by.
void judge_processes_share(Subject& subject, Occupants occupants) {
    std::ranges::copy_if(occupants.counted, std::back_inserter(occupants.unreadable),
                         [&](const Process* process) { return !process->use_of(subject.gpu.index)->memory_bytes; });
    const std::uint64_t held = held_by(occupants.counted, subject.gpu);
    if (held > subject.limits.memory.allowance || sees_all_processes(subject, occupants, "used")) {
        judge_use(subject, occupants, saturating_sum(held, held_by(occupants.ignored, subject.gpu)), 0);
    }
}

/// How many partitions the device has, where none of them has a process.
std::optional<std::size_t> idle_partitions(const Snapshot& snapshot, const Gpu& gpu) {
    if (!snapshot.processes_complete) return std::nullopt;
    for (const Process& process : snapshot.processes) {
        for (const GpuUse& use : process.gpus) {
            if (same_device(snapshot.gpus[use.gpu], gpu)) return std::nullopt;
        }
    }
    return std::ranges::count_if(snapshot.gpus, [&](const Gpu& other) { return same_device(other, gpu); });
}

/// Whether work on another compute instance of its MIG GPU instance could be what fills their memory.
bool may_share_memory_with_work(const Snapshot& snapshot, const Gpu& gpu) {
    if (!gpu.mig_gpu_instance) return false;
    // A job sees only its own instance, whose name then shows that it is a part: "MIG 1c.3g.40gb".
    if (snapshot.is_confined() && contains(gpu.name.value_or(""), "c.")) return true;
    return std::ranges::any_of(snapshot.processes, [&](const Process& process) {
        return std::ranges::any_of(process.gpus, [&](const GpuUse& use) {
            return use.gpu != gpu.index && share_memory(gpu, snapshot.gpus[use.gpu]);
        });
    });
}

void judge_memory(Subject& subject) {
    const Gpu& gpu = subject.gpu;
    const Occupants occupants = occupants_of(subject);
    const auto configured = subject.limits.memory.baseline;
    const std::uint64_t baseline = configured.value_or(idle_memory_bytes(gpu));
    const bool system_uses_it = gpu.shares_system_memory || gpu.memory_numa_node;
    if ((system_uses_it && !configured) || may_share_memory_with_work(subject.snapshot(), gpu))
        return judge_processes_share(subject, occupants);
    if (!gpu.partition || gpu.vendor == Vendor::nvidia) {
        // Each driver gives this figure, so it is expected unless a vendor's table has only a percentage.
        if (subject.has(gpu.memory_used_bytes, "used", "memory use",
                        gpu.source == GpuSource::sysfs && gpu.memory_total_bytes)) {
            judge_use(subject, occupants, *gpu.memory_used_bytes, baseline);
        }
        return;
    }
    const auto partitions = idle_partitions(subject.snapshot(), gpu);
    if (!partitions || !gpu.kfd_gpu_id) return judge_processes_share(subject, occupants);
    if (subject.has(&Gpu::device_memory_used_bytes, "used", "memory use")) {
        judge_use(subject, occupants, *gpu.device_memory_used_bytes,
                  saturating_sum(baseline, *partitions * overhead_per_partition));
    }
}

} // namespace

extern const Check memory_check{
    "memory",
    "no more memory is in use than on an idle GPU",
    "Fails when use exceeds the idle baseline by more than the allowance, and says whether any process owns it. The "
    "baseline is 300 MiB on the MI300 class, 1 GiB on a card that may drive a screen, and 16 MiB elsewhere. An APU, a "
    "GPU whose memory is a NUMA node, as on GH200, and a partition with a busy neighbour, are judged by what their own "
    "processes hold.",
    CheckSet::idle,
    Needs::memory | usual_process_needs,
    switched_on<&config::CheckSettings::memory>,
    [](Inspection& inspection) { inspection.each_gpu(judge_memory); },
};

} // namespace gpuward::checks

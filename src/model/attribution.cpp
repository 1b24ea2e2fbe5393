#include "model/attribution.hpp"

#include <algorithm>
#include <limits>

namespace gpuward {
namespace {

constexpr std::uint64_t stray_limit_bytes = 2 * GiB;

using HeldBytes = Reading<std::uint64_t>;

void add_held(HeldBytes& sum, const HeldBytes& more) {
    if (!sum) return;
    if (!more) {
        sum = more;
    } else {
        sum = *more > std::numeric_limits<std::uint64_t>::max() - *sum ? HeldBytes(Missing::invalid) : *sum + *more;
    }
}

std::vector<HeldBytes> held_on_each_gpu(const Snapshot& snapshot) {
    std::vector<HeldBytes> held(snapshot.gpus.size(), HeldBytes(0));
    for (const Process& process : snapshot.processes) {
        for (const GpuUse& use : process.gpus) {
            add_held(held[use.gpu], use.memory_bytes ? HeldBytes(use.own_bytes()) : use.memory_bytes);
        }
    }
    return held;
}

HeldBytes held_in_memory_of(const Gpu& gpu, const Snapshot& snapshot, const std::vector<HeldBytes>& held) {
    HeldBytes sum = held[gpu.index];
    if (!gpu.mig_gpu_instance) return sum;
    for (const Gpu& other : snapshot.gpus) {
        if (other.index != gpu.index && share_memory(gpu, other)) add_held(sum, held[other.index]);
    }
    return sum;
}

HeldBytes unattributed_on(const Gpu& gpu, const HeldBytes& held) {
    if (!gpu.memory_used_bytes) return gpu.memory_used_bytes.reason();
    if (!held) return held.reason();
    // The kernel manages such memory, and keeps its own caches there.
    if (gpu.memory_numa_node) return Missing::unsupported;
    if (*held <= *gpu.memory_used_bytes) return *gpu.memory_used_bytes - *held;
    // An APU's driver may serve VRAM requests from system memory, and does not say how much of each process's.
    if (gpu.shares_system_memory) return Missing::unsupported;
    return 0; // evicted buffers stay charged to their process
}

void attribute_gpu(Gpu& gpu, HeldBytes held, Needs needs) {
    const auto& earlier = gpu.memory_unattributed_bytes;
    if (!earlier && earlier.reason() != Missing::unsupported) held = earlier.reason();

    if (gpu.partition && gpu.source == GpuSource::sysfs) {
        if (wants_any(needs, Needs::partition_use)) gpu.memory_used_bytes = held;
        gpu.memory_unattributed_bytes = Missing::unsupported;
    } else if (wants_any(needs, Needs::process_memory)) {
        gpu.memory_unattributed_bytes = unattributed_on(gpu, held);
    }
}

void mark_strays(Snapshot& snapshot) {
    std::vector<bool> is_a_main_gpu(snapshot.gpus.size());
    for (const Process& process : snapshot.processes) {
        if (const auto home = main_gpu(process)) is_a_main_gpu[*home] = true;
    }
    for (Process& process : snapshot.processes) {
        const auto home = main_gpu(process);
        if (!home) continue;
        const std::uint64_t at_home = *process.use_of(*home)->memory_bytes;
        for (GpuUse& use : process.gpus) {
            use.stray = use.memory_bytes && *use.memory_bytes <= stray_limit_bytes && *use.memory_bytes * 4 < at_home &&
                        is_a_main_gpu[use.gpu];
        }
    }
}

} // namespace

const GpuUse* largest_use(const Process& process) {
    const auto largest =
        std::ranges::max_element(process.gpus, {}, [](auto& use) { return use.memory_bytes.value_or(0); });
    return largest == process.gpus.end() ? nullptr : &*largest;
}

std::optional<int> main_gpu(const Process& process) {
    const GpuUse* largest = largest_use(process);
    return largest != nullptr && largest->memory_bytes.value_or(0) > 0 ? std::optional(largest->gpu) : std::nullopt;
}

void attribute_memory(Snapshot& snapshot) {
    const auto held = held_on_each_gpu(snapshot);
    for (Gpu& gpu : snapshot.gpus) attribute_gpu(gpu, held_in_memory_of(gpu, snapshot, held), snapshot.needs);
    mark_strays(snapshot);
}

} // namespace gpuward

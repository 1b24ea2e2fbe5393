#pragma once

#include <cstdint>

#include "base/reading.hpp"

namespace gpuward {

/// The time of all processors together since the boot, in ticks.
struct CpuTicks {
    std::uint64_t busy = 0, total = 0;
};

/// How hard the host itself is working.
struct HostLoad {
    // With Needs::host_memory. Used memory leaves out the caches that the kernel can give back.
    Reading<std::uint64_t> memory_total_bytes, memory_used_bytes, swap_total_bytes, swap_used_bytes;
    // With Needs::host_cpu.
    Reading<CpuTicks> cpu_ticks;
    Reading<double> load_average; // over the last minute

    /// From 0 to 1.
    Reading<double> memory_used_share() const {
        if (!memory_used_bytes || memory_total_bytes.value_or(0) == 0) return Missing::invalid;
        return static_cast<double>(*memory_used_bytes) / static_cast<double>(*memory_total_bytes);
    }
};

} // namespace gpuward

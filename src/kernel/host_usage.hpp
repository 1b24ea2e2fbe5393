#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// The files of /proc on the whole host's use of memory and processors; see proc(5).
namespace gpuward::kernel {

struct MemoryUsage {
    std::uint64_t total_bytes = 0, used_bytes = 0; // never more is used than there is
};

/// From /proc/meminfo. Whatever is not MemAvailable counts as used.
std::optional<MemoryUsage> parse_memory_usage(std::string_view meminfo);
std::optional<MemoryUsage> parse_swap_usage(std::string_view meminfo);

struct ProcessorTime {
    std::uint64_t busy_ticks = 0, total_ticks = 0;
};

/// From the first line of /proc/stat. Waiting for I/O counts as idle.
std::optional<ProcessorTime> parse_processor_time(std::string_view stat);

/// The first figure of /proc/loadavg.
std::optional<double> parse_load_average(std::string_view loadavg);

} // namespace gpuward::kernel

#include "kernel/host_usage.hpp"

#include "base/text.hpp"
#include "base/units.hpp"

namespace gpuward::kernel {
namespace {

/// Above any real figure, and low enough that no sum or product here overflows.
constexpr std::uint64_t largest_usage_figure = 1ULL << 53U;

std::optional<std::uint64_t> meminfo_bytes(std::string_view meminfo, std::string_view name) {
    while (!meminfo.empty()) {
        std::string_view line = take_line(meminfo);
        if (take_word(line) != name) continue;
        const auto size = parse_unsigned(take_word(line));
        if (size && *size < largest_usage_figure && take_word(line) == "kB") return *size * KiB;
    }
    return std::nullopt;
}

std::optional<MemoryUsage> usage_between(std::optional<std::uint64_t> total, std::optional<std::uint64_t> spare) {
    if (!total || !spare || *spare > *total) return std::nullopt;
    return MemoryUsage{*total, *total - *spare};
}

} // namespace

std::optional<MemoryUsage> parse_memory_usage(std::string_view meminfo) {
    return usage_between(meminfo_bytes(meminfo, "MemTotal:"), meminfo_bytes(meminfo, "MemAvailable:"));
}

std::optional<MemoryUsage> parse_swap_usage(std::string_view meminfo) {
    return usage_between(meminfo_bytes(meminfo, "SwapTotal:"), meminfo_bytes(meminfo, "SwapFree:"));
}

std::optional<ProcessorTime> parse_processor_time(std::string_view stat) {
    // The columns after these are guests' time, which the first two already hold.
    constexpr int columns = 8, idle = 3, waiting = 4;
    std::string_view line = take_line(stat);
    if (take_word(line) != "cpu") return std::nullopt;
    ProcessorTime time;
    for (int column = 0; column < columns; ++column) {
        const auto ticks = parse_unsigned(take_word(line));
        if (!ticks || *ticks >= largest_usage_figure) return std::nullopt;
        time.total_ticks += *ticks;
        if (column != idle && column != waiting) time.busy_ticks += *ticks;
    }
    return time;
}

std::optional<double> parse_load_average(std::string_view loadavg) {
    std::string_view figure = take_word(loadavg);
    const auto whole = parse_unsigned(take_until(figure, '.')), hundredths = parse_unsigned(figure);
    if (!whole || !hundredths || figure.size() != 2) return std::nullopt;
    return static_cast<double>(*whole) + static_cast<double>(*hundredths) / 100;
}

} // namespace gpuward::kernel

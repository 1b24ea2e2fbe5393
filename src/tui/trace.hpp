#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"

namespace gpuward::tui {

constexpr Seconds shortest_span{10}, longest_span{24 * 3600};
/// The spans that the keys step through.
constexpr double span_steps[] = {10, 60, 300, 900, 3600, 6 * 3600, longest_span.count()};

/// A value from 0 to 1, and the time that it stands for.
struct TraceLevel {
    WallTime start{}, end{};
    double value = 0;
};

/// One reading over time, oldest first. Any time that no level covers is a gap.
using Trace = std::vector<TraceLevel>;

struct DeviceTraces {
    Trace busy, memory;
};

/// By device id.
using NodeTraces = std::map<std::string, DeviceTraces, std::less<>>;

/// Appends it. Old levels are joined as far as no chart could tell them apart, so a trace has a bounded size.
void extend(Trace& trace, const TraceLevel& level);

/// The time that a chart covers.
struct ChartPeriod {
    WallTime end{};
    Seconds span{};
    bool is_paused = false; // so `end` is not the present
};

/// The mean in each of `width` equal parts of the period, with no value where less than half of one is covered.
/// `recorded` gives the time before `live` begins.
std::vector<std::optional<double>> columns_of(const Trace& recorded, const Trace& live, ChartPeriod period,
                                              std::size_t width);

} // namespace gpuward::tui

#include "tui/trace.hpp"

#include <algorithm>

#include "base/rounding.hpp"

namespace gpuward::tui {
namespace {

constexpr std::size_t levels_between_joins = 256, most_levels = 32 * levels_between_joins;
constexpr double finest_share_of_age = 1.0 / 400; // narrower than a column of any chart that reaches so far back

void join_old_levels(Trace& trace) {
    const WallTime now = trace.back().end;
    Trace joined;
    for (const TraceLevel& level : trace) {
        if (now - level.end > longest_span) continue;
        if (joined.empty() || joined.back().end != level.start ||
            level.end - joined.back().start > Seconds(now - level.end) * finest_share_of_age) {
            joined.push_back(level);
            continue;
        }
        TraceLevel& both = joined.back();
        both.value += (level.value - both.value) * (Seconds(level.end - level.start) / (level.end - both.start));
        both.end = level.end;
    }
    // A reading that keeps coming and going leaves levels that cannot be joined.
    const auto kept = static_cast<std::ptrdiff_t>(std::min(joined.size(), most_levels - levels_between_joins));
    trace.assign(joined.end() - kept, joined.end());
}

struct ColumnSum {
    double weighted = 0, covered = 0; // in columns
};

} // namespace

void extend(Trace& trace, const TraceLevel& level) {
    if (level.end <= level.start) return;
    // After the clock was set back, what lies ahead of it can no longer be placed.
    while (!trace.empty() && trace.back().end > level.start) trace.pop_back();
    trace.push_back(level);
    if (trace.size() % levels_between_joins == 0) join_old_levels(trace);
}

std::vector<std::optional<double>> columns_of(const Trace& recorded, const Trace& live, ChartPeriod period,
                                              std::size_t width) {
    if (width == 0) return {};
    // Columns begin at whole multiples of their length, so that the picture moves along without changing shape.
    const Seconds step = period.span / width;
    const double now = period.end.time_since_epoch() / step, first = rounded_up(now) - static_cast<double>(width);
    const auto place_of = [&](WallTime time) { return std::clamp(time.time_since_epoch() / step, first, now) - first; };
    std::vector<ColumnSum> sums(width);
    const auto add = [&](const Trace& trace, WallTime until) {
        for (const TraceLevel& level : trace) {
            const double start = place_of(level.start), end = place_of(std::min(level.end, until));
            for (auto column = static_cast<std::size_t>(start); start < end && column < end; ++column) {
                const double share = std::min(end, column + 1.0) - std::max<double>(start, column);
                sums[column].weighted += share * level.value;
                sums[column].covered += share;
            }
        }
    };
    add(recorded, live.empty() ? period.end : live.front().start);
    add(live, period.end);

    std::vector<std::optional<double>> columns(width);
    for (std::size_t column = 0; column < width; ++column) {
        const double elapsed = std::min(1.0, now - first - column);
        const auto& [weighted, covered] = sums[column];
        const bool is_current = column + 1 == width && !live.empty() && live.back().end >= period.end;
        if (covered > 0 && (2 * covered >= elapsed || is_current)) columns[column] = weighted / covered;
    }
    return columns;
}

} // namespace gpuward::tui

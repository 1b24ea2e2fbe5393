#include "tui/chart.hpp"

#include <algorithm>

#include "base/rounding.hpp"
#include "render/cells.hpp"
#include "tui/frame.hpp"

namespace gpuward::tui {
namespace {

constexpr std::size_t scale_width = 6; // a label, a space and the axis

/// The top of the scale, the reading's name, and with enough rows the foot of the scale.
render::Line scale_label(std::string_view top, std::string_view name, std::size_t row, std::size_t rows,
                         render::Tone tone, const Display& display) {
    const bool is_name = row == rows / 2, is_end = !is_name && (row == 0 || row + 1 == rows);
    const std::string_view label = is_name ? name : !is_end ? "" : row == 0 ? top : "0";
    return render::Line(fmt::format("{:>{}} ", label, scale_width - 2), is_name ? tone : render::Tone::dim)
        .add(is_end ? display.glyph("┤", "+") : display.glyph("│", "|"), render::Tone::dim);
}

render::Line time_axis(ChartPeriod period, std::size_t width) {
    const std::string half = "-" + span_text(period.span / 2), end = period.is_paused ? "paused" : "now";
    render::Line axis;
    axis.pad_to(scale_width - 1).add("-" + span_text(period.span), render::Tone::dim);
    axis.pad_to((scale_width + width - half.size()) / 2).add(half, render::Tone::dim);
    return axis.pad_to(width - end.size()).add(end, render::Tone::dim);
}

ScreenLines device_chart(const LiveData& live, const render::Device& device, ChartPeriod period, std::size_t height,
                         const Display& display) {
    using render::Tone;
    ScreenLines lines{ruled(render::Line("GPU " + format_number_list(device.indexes()), Tone::heading), display)};
    const auto add = [&](std::string_view top, std::string_view name, auto reading, std::size_t rows, Tone tone) {
        const auto columns = device_columns(live, device, reading, period, display.width - scale_width);
        const ScreenLines area = area_chart(columns, rows, tone, display);
        for (std::size_t row = 0; row < rows; ++row)
            lines.push_back(scale_label(top, name, row, rows, tone, display).add(area[row]));
    };
    const std::uint64_t total = device.memory_total().value_or(0);
    const bool is_in_gib = total >= GiB && total < 999 * GiB;
    const std::size_t memory_rows = std::max<std::size_t>(2, (height - 2) * 2 / 5);
    add("100%", "busy", &DeviceTraces::busy, height - 2 - memory_rows, Tone::accent);
    add(is_in_gib ? fmt::format("{}G", (total + GiB / 2) / GiB) : "100%", "mem", &DeviceTraces::memory, memory_rows,
        Tone::good);
    lines.push_back(time_axis(period, display.width));
    return lines;
}

} // namespace

std::string span_text(Seconds span) {
    std::string text;
    long rest = nearest_integer(span.count());
    for (const auto& [length, unit] : {std::pair(3600L, 'h'), std::pair(60L, 'm'), std::pair(1L, 's')}) {
        if (rest >= length) text += fmt::format("{}{}", rest / length, unit);
        rest %= length;
    }
    return text;
}

ScreenLines area_chart(std::span<const std::optional<double>> columns, std::size_t height, render::Tone tone,
                       const Display& display) {
    ScreenLines lines;
    for (std::size_t row = height; row-- > 0;) {
        std::string text;
        for (const std::optional<double>& value : columns) text += render::level_glyph(value, display, row, height);
        lines.emplace_back(text, tone);
    }
    return lines;
}

std::vector<std::optional<double>> device_columns(const LiveData& live, const render::Device& device,
                                                  Trace DeviceTraces::* reading, ChartPeriod period,
                                                  std::size_t width) {
    static const DeviceTraces none;
    const auto own = [&](const NodeTraces& node) {
        const auto found = node.find(device.lead().device_id());
        return found == node.end() ? &none : &found->second;
    };
    return columns_of(own(live.past)->*reading, own(live.traces)->*reading, period, width);
}

ScreenLines gpu_charts(const LiveData& live, std::span<const render::Device> devices, ChartPeriod period,
                       std::size_t height, const Display& display) {
    constexpr std::size_t narrowest = 28, lowest = 6, gap = 2;
    const std::size_t most_across = (display.width + gap) / (narrowest + gap);
    if (devices.empty() || most_across == 0) return {};
    const std::size_t down = (devices.size() + most_across - 1) / most_across;
    const std::size_t across = (devices.size() + down - 1) / down;
    const std::size_t chart_height = height / down, pitch = (display.width + gap) / across;
    if (chart_height < lowest) return {};
    Display one = display;
    one.width = pitch - gap;
    ScreenLines lines(down * chart_height);
    for (std::size_t i = 0; i < devices.size(); ++i) {
        ScreenLines chart = device_chart(live, devices[i], period, chart_height, one);
        for (std::size_t row = 0; row < chart_height; ++row) {
            lines[i / across * chart_height + row].pad_to(i % across * pitch).add(chart[row].cut_to(one.width, one));
        }
    }
    return lines;
}

} // namespace gpuward::tui

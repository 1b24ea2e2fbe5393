#include "tui/gpu_panel.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "render/cells.hpp"
#include "render/holders.hpp"
#include "render/table.hpp"

namespace gpuward::tui {
namespace {

using render::Cell;
using render::Device;
using render::Line;
using render::Tone;

constexpr std::size_t roomy_screen = 120;

struct RowLayout {
    std::size_t graph_width = 0; // of each bar and each line of history
    bool roomy = false;
    bool load_as_history = false;
};

Line partition_strip(const Device& device, const Display& display) {
    Line strip;
    for (const Gpu* gpu : device.gpus) {
        const auto fraction = render::fraction_of(gpu->memory_used_bytes, gpu->memory_total_bytes);
        if (fraction.value_or(0) > 0) {
            strip.add(render::level_glyph(fraction, display), render::fullness_tone(fraction));
        } else {
            strip.add(fraction ? display.glyph("·", "-") : "?", Tone::dim);
        }
    }
    return strip;
}

std::vector<Cell> device_row(const LiveData& live, const Device& device, RowLayout layout, const Display& display) {
    const Gpu& gpu = device.lead();
    std::vector<Cell> cells{Cell(format_number_list(device.indexes()), Tone::heading),
                            render::name_cell(gpu, layout.roomy ? 28 : 8),
                            Cell(layout.roomy ? gpu.device_id() : "", Tone::dim)};
    if (gpu.state != GpuState::active) {
        cells.push_back(Cell::running_on(render::state_cell(gpu.state)));
        return cells;
    }
    const timeline::Series& busy = live.load_history(gpu);
    const Line clock = gpu.core_clock_mhz ? Line(fmt::format("{:.0f}", *gpu.core_clock_mhz)).add(" MHz", Tone::dim)
                                          : render::missing_cell(gpu.core_clock_mhz.reason());
    cells.insert(cells.end(),
                 {layout.load_as_history ? area_chart(busy, layout.graph_width, 1, Tone::accent, display).front()
                                         : render::bar(busy.back(), layout.graph_width, Tone::accent, display),
                  render::percent_cell(gpu.busy_percent), device.memory_bar(layout.graph_width, display),
                  device.memory_cell(), render::temperature_cell(gpu, display), render::power_cell(gpu),
                  layout.roomy ? clock : Line(), device.partitioned() ? partition_strip(device, display) : Line()});
    return cells;
}

/// A row under its device, with only a memory bar.
std::vector<Cell> memory_row(const std::string& index, const std::string& label, std::string_view prefix,
                             const Gpu::Count& used, const Gpu::Count& total, RowLayout layout,
                             const Display& display) {
    const auto fraction = render::fraction_of(used, total);
    return {index,
            Cell(label, Tone::dim),
            {},
            {},
            {},
            render::bar(fraction, layout.graph_width, render::fullness_tone(fraction), display),
            Line(prefix, Tone::dim).add(render::share_cell(used, total))};
}

render::Table gpu_table(const LiveData& live, std::span<const Device> devices, RowLayout layout,
                        const Display& display) {
    const bool partitions = std::ranges::any_of(devices, &Device::partitioned);
    render::Table table({{"GPU", true},
                         {"NAME", false, 8},
                         {layout.roomy ? "PCI" : "", false, 0, 7},
                         {"", false, 0, 2},
                         {"BUSY", true},
                         {"", false, 0, 3},
                         {"MEMORY", true},
                         {"TEMP", true, 0, 1},
                         {"POWER", true, 0, 4},
                         {layout.roomy ? "CLOCK" : "", true, 0, 8},
                         {partitions ? "PARTS" : "", false, 0, 5}});
    for (const Device& device : devices) {
        table.add_row(device_row(live, device, layout, display));
        if (device.shows_gtt()) {
            const Gpu& gpu = device.lead();
            table.add_row(memory_row("", "shared", "GTT ", gpu.gtt_used_bytes, gpu.gtt_total_bytes, layout, display));
        }
        if (devices.size() > 1 || !device.partitioned()) continue;
        for (const Gpu* gpu : device.gpus) {
            const std::string label =
                gpu->state == GpuState::active ? fmt::format("/{}", *gpu->partition) : std::string(name_of(gpu->state));
            table.add_row(memory_row(std::to_string(gpu->index), label, "", gpu->memory_used_bytes,
                                     gpu->memory_total_bytes, layout, display));
        }
    }
    // Leases come after all the devices, so that many of them cannot push a device off the screen.
    for (const Lease& lease : live.snapshot->leases) {
        const auto is_leased = [&](const Gpu* gpu) { return std::ranges::count(lease.gpus, gpu->index) > 0; };
        if (std::ranges::none_of(devices,
                                 [&](const Device& device) { return std::ranges::any_of(device.gpus, is_leased); }))
            continue;
        table.add_row({format_number_list(lease.gpus), Cell::running_on(render::lease_line(lease))});
    }
    return table;
}

ScreenLines device_chart(const LiveData& live, const Device& device, std::size_t width, std::size_t height,
                         const Display& display) {
    constexpr std::size_t label_width = 6;
    const std::size_t samples = width - label_width, memory_height = std::max<std::size_t>(1, (height - 1) / 3);
    const std::string span = " last " + format_duration(live.interval * samples);
    Line title = Line("GPU " + format_number_list(device.indexes()), Tone::heading).add(" ");
    while (title.width() + span.size() < width) title.add(display.glyph("─", "-"), Tone::dim);
    ScreenLines lines{title.add(span, Tone::dim).cut_to(width, display)};
    const auto add = [&](std::string_view label, const timeline::Series& series, std::size_t rows, Tone tone) {
        for (const Line& row : area_chart(series, samples, rows, tone, display)) {
            lines.push_back(Line(std::exchange(label, ""), tone).pad_to(label_width - 1));
            lines.back().add(display.glyph("│", "|"), Tone::dim).add(row);
        }
    };
    add("busy", live.load_history(device.lead()), height - 1 - memory_height, Tone::accent);
    add("mem", live.memory_history(device.lead()), memory_height, Tone::good);
    return lines;
}

} // namespace

std::vector<Device> shown_devices(const LiveData& live, const ViewState& state) {
    std::vector<Device> devices = render::devices_of(*live.snapshot, live.gpus);
    const auto focused = std::ranges::find(devices, state.focus, [](const Device& d) { return d.lead().device_id(); });
    return focused == devices.end() ? devices : std::vector{*focused};
}

ScreenLines gpu_rows(const LiveData& live, std::span<const Device> devices, bool load_as_history, std::size_t height,
                     const Display& display) {
    constexpr std::size_t narrowest = 5, widest = 60;
    RowLayout layout{narrowest, display.width >= roomy_screen, load_as_history};
    const std::size_t taken = gpu_table(live, devices, layout, display).natural_width();
    layout.graph_width = std::min(widest, narrowest + (std::max(display.width, taken) - taken) / 2);
    ScreenLines lines = gpu_table(live, devices, layout, display).lines(display);
    if (lines.size() > height && height > 0) {
        const std::size_t hidden = lines.size() - height + 1;
        lines.resize(height - 1);
        lines.emplace_back(fmt::format("and {}{}", counted(hidden, "more row"),
                                       devices.size() == 1 ? "" : ": Left and Right show one device at a time"),
                           Tone::dim);
    }
    return lines;
}

ScreenLines gpu_charts(const LiveData& live, std::span<const Device> devices, std::size_t height,
                       const Display& display) {
    constexpr std::size_t narrowest = 36, lowest = 4, highest = 13, gap = 2;
    const std::size_t most_across = (display.width + gap) / (narrowest + gap);
    if (devices.empty() || most_across == 0) return {};
    const std::size_t down = (devices.size() + most_across - 1) / most_across;
    const std::size_t across = (devices.size() + down - 1) / down;
    const std::size_t chart_height = std::min(height / down, highest), pitch = (display.width + gap) / across;
    if (chart_height < lowest) return {};
    ScreenLines lines(down * chart_height);
    for (std::size_t i = 0; i < devices.size(); ++i) {
        const ScreenLines chart = device_chart(live, devices[i], pitch - gap, chart_height, display);
        for (std::size_t row = 0; row < chart_height; ++row) {
            lines[i / across * chart_height + row].pad_to(i % across * pitch).add(chart[row]);
        }
    }
    return lines;
}

} // namespace gpuward::tui

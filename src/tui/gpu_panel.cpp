#include "tui/gpu_panel.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "render/cells.hpp"
#include "render/holders.hpp"
#include "render/table.hpp"
#include "tui/chart.hpp"
#include "tui/node_lines.hpp"

namespace gpuward::tui {
namespace {

using render::Cell;
using render::Device;
using render::Line;
using render::Tone;

constexpr std::size_t roomy_screen = 120, widest_screen = 160;

struct RowLayout {
    std::size_t graph_width = 0; // of each bar and each line of history
    std::optional<ChartPeriod> period;
};

/// A reading that has a column on a screen that is wide enough, where any device has it.
struct ExtraReading {
    std::string_view heading, name;
    std::size_t least_screen;
    Gpu::Measure (*of)(const Gpu&);
    std::string_view unit;
};

Gpu::Measure pcie_rate(const Gpu& gpu) {
    const Gpu::Measure &received = gpu.pcie_received_bytes_per_s, &sent = gpu.pcie_sent_bytes_per_s;
    if (gpu.vendor != Vendor::nvidia) return gpu.pcie_traffic_bytes_per_s;
    return received && sent ? Gpu::Measure(*received + *sent) : received ? sent : received;
}

// Spaces in the headings keep the columns still while the figures change.
constexpr ExtraReading extra_readings[] = {
    {"MEMBUSY", "memory busy", 0, [](const Gpu& gpu) { return gpu.memory_busy_percent; }, "percent"},
    {"   CLOCK", "clock", widest_screen, [](const Gpu& gpu) { return gpu.core_clock_mhz; }, "MHz"},
    {"      PCIE", "PCIe", roomy_screen, pcie_rate, "bytes/s"},
    {"   LINK IN", "link in", roomy_screen, [](const Gpu& gpu) { return gpu.link_received_bytes_per_s(); }, "bytes/s"},
    {"  LINK OUT", "link out", roomy_screen, [](const Gpu& gpu) { return gpu.link_sent_bytes_per_s(); }, "bytes/s"},
};

Line extra_cell(const ExtraReading& reading, const Gpu& gpu) {
    const Gpu::Measure value = reading.of(gpu);
    if (!value) return value.reason() == Missing::unread ? Line("-", Tone::dim) : render::missing_cell(value.reason());
    if (reading.unit == "MHz") return Line(fmt::format("{:.0f}", *value)).add(" MHz", Tone::dim);
    return render::value_cell(*value, reading.unit);
}

std::vector<const ExtraReading*> extras_for(std::span<const Device> devices, std::size_t screen_width) {
    std::vector<const ExtraReading*> extras;
    for (const ExtraReading& reading : extra_readings) {
        const auto has_it = [&](const Device& device) {
            return device.lead().state == GpuState::active &&
                   !reading.of(device.lead()).missing_as(Missing::unsupported);
        };
        if (screen_width >= reading.least_screen && std::ranges::any_of(devices, has_it)) extras.push_back(&reading);
    }
    return extras;
}

Line load_graph(const LiveData& live, const Device& device, const RowLayout& layout, const Display& display) {
    if (layout.period) {
        const auto columns = device_columns(live, device, &DeviceTraces::busy, *layout.period, layout.graph_width);
        return area_chart(columns, 1, Tone::accent, display).front();
    }
    const Gpu::Measure& busy = device.lead().busy_percent;
    return render::bar(busy ? std::optional(*busy / 100) : std::nullopt, layout.graph_width, Tone::accent, display);
}

std::vector<Cell> device_row(const LiveData& live, const Device& device, const RowLayout& layout,
                             std::span<const ExtraReading* const> extras, const Display& display) {
    const Gpu& gpu = device.lead();
    const bool is_widest = display.width >= widest_screen;
    std::vector<Cell> cells{Cell(format_number_list(device.indexes()), Tone::heading),
                            render::name_cell(gpu, is_widest ? 28 : 8),
                            Cell(is_widest ? gpu.device_id() : "", Tone::dim), use_cell(live, device.gpus),
                            device.partitioned() ? partition_strip(live, device, display) : Line()};
    if (gpu.state != GpuState::active) {
        cells.push_back(Cell::running_on(render::state_cell(gpu.state)));
        return cells;
    }
    cells.insert(cells.end(), {load_graph(live, device, layout, display), render::percent_cell(gpu.busy_percent),
                               device.memory_bar(layout.graph_width, display), device.memory_cell(),
                               render::temperature_cell(gpu, display), render::power_cell(gpu)});
    for (const ExtraReading* reading : extras) cells.emplace_back(extra_cell(*reading, gpu));
    return cells;
}

/// A row under its device, with only a memory bar.
std::vector<Cell> memory_row(const std::string& index, const std::string& label, Line use, std::string_view prefix,
                             const Gpu::Count& used, const Gpu::Count& total, const RowLayout& layout,
                             const Display& display) {
    const auto fraction = render::fraction_of(used, total);
    return {index,
            Cell(label, Tone::dim),
            {},
            std::move(use),
            {},
            {},
            {},
            render::bar(fraction, layout.graph_width, render::fullness_tone(fraction), display),
            Line(prefix, Tone::dim).add(render::share_cell(used, total))};
}

render::Table gpu_table(const LiveData& live, std::span<const Device> devices, const RowLayout& layout,
                        const Display& display) {
    const bool partitions = std::ranges::any_of(devices, &Device::partitioned);
    std::vector<render::Column> columns{{"GPU", true},
                                        {"NAME", false, 8},
                                        {display.width >= widest_screen ? "PCI" : "", false, 0, 20},
                                        {"USE"},
                                        {partitions ? "PARTS" : "", false, 0, 1},
                                        {layout.period ? "-" + span_text(layout.period->span) : "", false, 0, 3},
                                        {"BUSY", true},
                                        {"", false, 0, 5},
                                        {"MEMORY", true},
                                        {"TEMP", true, 0, 2},
                                        {"POWER", true, 0, 4}};
    const std::vector<const ExtraReading*> extras = extras_for(devices, display.width);
    for (const ExtraReading* reading : extras)
        columns.push_back({std::string(reading->heading), true, 0, static_cast<int>(columns.size())});
    render::Table table(std::move(columns));
    for (const Device& device : devices) {
        table.add_row(device_row(live, device, layout, extras, display));
        if (device.shows_gtt()) {
            const Gpu& gpu = device.lead();
            table.add_row(
                memory_row("", "shared", {}, "GTT ", gpu.gtt_used_bytes, gpu.gtt_total_bytes, layout, display));
        }
        if (devices.size() > 1 || !device.partitioned()) continue;
        for (const Gpu* const& gpu : device.gpus) {
            const std::string label =
                gpu->state == GpuState::active ? fmt::format("/{}", *gpu->partition) : std::string(name_of(gpu->state));
            table.add_row(memory_row(std::to_string(gpu->index), label, use_cell(live, {&gpu, 1}), "",
                                     gpu->memory_used_bytes, gpu->memory_total_bytes, layout, display));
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

} // namespace

std::vector<Device> shown_devices(const LiveData& live, const ViewState& state) {
    std::vector<Device> devices = render::devices_of(*live.snapshot, live.gpus);
    const auto focused = std::ranges::find(devices, state.focus, [](const Device& d) { return d.lead().device_id(); });
    return focused == devices.end() ? devices : std::vector{*focused};
}

ScreenLines gpu_rows(const LiveData& live, std::span<const Device> devices, std::optional<ChartPeriod> period,
                     std::size_t height, const Display& display) {
    constexpr std::size_t narrowest = 5, widest = 60;
    RowLayout layout{narrowest, period};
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

ScreenLines device_details(const Device& device, const Display& display) {
    if (display.width >= widest_screen) return {};
    ScreenLines lines;
    for (const ExtraReading* reading : extras_for({&device, 1}, widest_screen)) {
        const Line item = Line(reading->name, Tone::dim).add(" ").add(extra_cell(*reading, device.lead())).add("  ");
        if (lines.empty() || lines.back().width() + item.width() > display.width) lines.emplace_back();
        lines.back().add(item);
    }
    return lines;
}

} // namespace gpuward::tui

#include <algorithm>

#include "render/cells.hpp"
#include "render/devices.hpp"
#include "render/holders.hpp"
#include "render/node_views.hpp"
#include "render/occupancy.hpp"
#include "render/remarks.hpp"
#include "render/table.hpp"

namespace gpuward::render {
namespace {

constexpr std::size_t narrow_bar = 12, wide_bar = 32, roomy_display = 100;

struct DeviceLayout {
    std::size_t bar_width = 0;
    bool roomy = false;
};

std::vector<Cell> device_cells(const Device& device, DeviceLayout layout, const Display& display) {
    const Gpu& gpu = device.lead();
    std::vector<Cell> cells{Cell(format_number_list(device.indexes()), Tone::heading),
                            name_cell(gpu, layout.roomy ? 40 : 22),
                            Cell(layout.roomy ? gpu.device_id() : "", Tone::dim)};
    if (gpu.state != GpuState::active) {
        cells.push_back(Cell::running_on(state_cell(gpu.state)));
        return cells;
    }
    cells.insert(cells.end(), {device.memory_bar(layout.bar_width, display), device.memory_cell(),
                               percent_cell(gpu.busy_percent), temperature_cell(gpu, display), power_cell(gpu)});
    return cells;
}

std::vector<Cell> gtt_cells(const Gpu& gpu, DeviceLayout layout, const Display& display) {
    const auto fraction = fraction_of(gpu.gtt_used_bytes, gpu.gtt_total_bytes);
    return {"", Cell("shares system memory", Tone::dim), "",
            bar(fraction, layout.bar_width, fullness_tone(fraction), display),
            Line("GTT ", Tone::dim).add(share_cell(gpu.gtt_used_bytes, gpu.gtt_total_bytes))};
}

Table device_table(std::span<const Device> devices, std::size_t index_width, DeviceLayout layout,
                   const Display& display) {
    Table table({{std::string(index_width - 3, ' ') + "GPU", true},
                 {"NAME", false, 12},
                 {layout.roomy ? "PCI" : "", false, 0, 4},
                 {"", false, 0, 3},
                 {"MEMORY", true},
                 {"BUSY", true},
                 {"TEMP", true, 0, 1},
                 {"POWER", true, 0, 2}});
    for (const Device& device : devices) {
        table.add_row(device_cells(device, layout, display));
        if (device.shows_gtt()) table.add_row(gtt_cells(device.lead(), layout, display));
    }
    return table;
}

/// The heading, then the devices. Bars take the room that the figures leave.
std::vector<Line> device_lines(std::span<const Device> devices, std::size_t index_width, const Display& display) {
    DeviceLayout layout{.roomy = display.width >= roomy_display};
    if (display.terminal || display.color) {
        const std::size_t taken = device_table(devices, index_width, layout, display).natural_width() + 2;
        layout.bar_width = std::clamp(std::max(display.width, taken) - taken, narrow_bar, wide_bar);
    }
    return device_table(devices, index_width, layout, display).lines(display);
}

} // namespace

std::string status_view(const Snapshot& snapshot, std::span<const int> gpus, const Display& display) {
    const std::vector<Device> devices = devices_of(snapshot, gpus);
    std::size_t index_width = 3;
    for (const Device& device : devices) {
        index_width = std::max(index_width, format_number_list(device.indexes()).size());
    }
    const std::vector<Line> rows = device_lines(devices, index_width, display);
    const std::vector<std::vector<Line>> holders = holder_lines(snapshot, devices, index_width, display);

    auto row = rows.begin();
    std::vector<Line> lines{headline(snapshot, devices, display)};
    if (wants_any(snapshot.needs, Needs::availability))
        lines.push_back(occupancy_line(snapshot, gpus).cut_to(display.width, display));
    lines.insert(lines.end(), {{}, *row++});
    for (std::size_t i = 0; i < devices.size(); ++i) {
        lines.push_back(*row++);
        if (devices[i].shows_gtt()) lines.push_back(*row++);
        lines.insert(lines.end(), holders[i].begin(), holders[i].end());
    }
    std::vector<Remark> said = remarks_on(snapshot, gpus);
    if (auto queue = queue_remark(snapshot)) said.insert(said.begin(), std::move(*queue));
    const std::vector<Line> remarks = remark_lines(said, display);
    if (!remarks.empty()) lines.emplace_back();
    lines.insert(lines.end(), remarks.begin(), remarks.end());
    return text_of(lines, display);
}

} // namespace gpuward::render

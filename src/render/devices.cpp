#include "render/devices.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "render/cells.hpp"

namespace gpuward::render {
namespace {

struct DeviceTotals {
    std::size_t gpus = 0, with_memory = 0, with_power = 0;
    std::uint64_t used = 0, capacity = 0;
    double watts = 0;
};

DeviceTotals totals_of(std::span<const Device> devices) {
    DeviceTotals totals;
    for (const Device& device : devices) {
        totals.gpus += device.gpus.size();
        if (device.memory_used() && device.memory_total()) {
            ++totals.with_memory;
            totals.used += *device.memory_used();
            totals.capacity += *device.memory_total();
        }
        if (device.lead().power_w) {
            ++totals.with_power;
            totals.watts += *device.lead().power_w;
        }
    }
    return totals;
}

} // namespace

const Gpu& Device::lead() const {
    const auto active = std::ranges::find(gpus, GpuState::active, [](const Gpu* gpu) { return gpu->state; });
    return active != gpus.end() ? **active : *gpus.front();
}

std::vector<int> Device::indexes() const {
    return mapped(gpus, &Gpu::index);
}

Gpu::Count Device::memory_used() const {
    return partitioned() ? lead().device_memory_used_bytes : lead().memory_used_bytes;
}

Gpu::Count Device::memory_total() const {
    return partitioned() ? lead().device_memory_total_bytes : lead().memory_total_bytes;
}

std::optional<double> Device::memory_fraction() const {
    if (const auto exact = fraction_of(memory_used(), memory_total())) return exact;
    const Gpu::Measure& percent = lead().memory_used_percent_reported;
    return percent ? std::optional(*percent / 100) : std::nullopt;
}

Line Device::memory_cell() const {
    const Gpu::Measure& percent = lead().memory_used_percent_reported;
    return Line(lead().shares_system_memory ? "VRAM " : "", Tone::dim)
        .add(!memory_used() && percent ? percent_cell(percent) : share_cell(memory_used(), memory_total()));
}

Line Device::memory_bar(std::size_t width, const Display& display) const {
    const auto fraction = memory_fraction();
    // An APU's small reserve is usually full, and it then carries on in system memory.
    return bar(fraction, width, lead().shares_system_memory ? Tone::good : fullness_tone(fraction), display);
}

std::vector<Device> devices_of(const Snapshot& snapshot, std::span<const int> gpus) {
    std::vector<int> sorted(gpus.begin(), gpus.end());
    std::ranges::sort(sorted);
    std::vector<Device> devices;
    for (const int index : sorted) {
        const Gpu& gpu = snapshot.gpus[index];
        // The nvidia-smi link numbers GPUs as the caller listed them, so a device's partitions may lie apart.
        const auto has_sibling = [id = gpu.device_id()](const Device& device) {
            return device.gpus.front()->device_id() == id;
        };
        const auto own = gpu.partition ? std::find_if(devices.rbegin(), devices.rend(), has_sibling) : devices.rend();
        (own != devices.rend() ? *own : devices.emplace_back()).gpus.push_back(&gpu);
    }
    return devices;
}

Line headline(const Snapshot& snapshot, std::span<const Device> devices, const Display& display) {
    const DeviceTotals totals = totals_of(devices);
    const auto coverage = [&](std::size_t known) {
        return Line(known < devices.size() ? fmt::format(" ({} of {})", known, devices.size()) : "", Tone::dim);
    };
    Line line = Line(snapshot.host, Tone::heading).cut_to(display.width / 3, display);
    line.add(snapshot.simulated ? " (simulated)" : "", Tone::caution);
    line.add(display.glyph(" · ", ": "), Tone::dim).add(counted(totals.gpus, "GPU"));
    if (totals.gpus > devices.size()) line.add(" on " + counted(devices.size(), "device"));
    const auto add_if_room = [&](const Line& total) {
        const Line whole = Line(display.glyph(" · ", ", "), Tone::dim).add(total);
        if (line.width() + whole.width() <= display.width) line.add(whole);
    };
    if (totals.with_memory > 0) add_if_room(share_cell(totals.used, totals.capacity).add(coverage(totals.with_memory)));
    if (totals.with_power > 0) {
        add_if_room(Line(fmt::format("{:.0f}", totals.watts)).add(" W", Tone::dim).add(coverage(totals.with_power)));
    }
    return line.cut_to(display.width, display);
}

} // namespace gpuward::render

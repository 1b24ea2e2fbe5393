#include "tui/history.hpp"

#include <algorithm>

#include "render/devices.hpp"

namespace gpuward::tui {
namespace {

constexpr std::size_t samples_kept = 512;
constexpr double shortest_cpu_window_s = 0.9; // the kernel counts in hundredths of a second

void extend(Series& series, std::optional<double> value) {
    if (series.size() == samples_kept) series.pop_front();
    series.push_back(value);
}

} // namespace

void History::add(const Snapshot& snapshot) {
    add_devices(snapshot);
    add_processes(snapshot);
}

void History::add_devices(const Snapshot& snapshot) {
    for (auto& [id, device] : devices_) {
        extend(device.busy, std::nullopt);
        extend(device.memory, std::nullopt);
    }
    for (const render::Device& device : render::devices_of(snapshot, render::all_indexes(snapshot))) {
        const Gpu& gpu = device.lead();
        DeviceHistory& history = devices_.try_emplace(gpu.device_id(), Series(1), Series(1)).first->second;
        if (gpu.busy_percent) history.busy.back() = *gpu.busy_percent / 100;
        history.memory.back() = device.memory_fraction();
    }
}

void History::add_processes(const Snapshot& snapshot) {
    std::map<ProcessKey, CpuUse> current;
    for (const Process& process : snapshot.processes) {
        if (!process.age_s || !process.cpu_time_s) continue;
        CpuUse use{*process.age_s, *process.cpu_time_s};
        if (const auto before = processes_.find(ProcessKey::of(process)); before != processes_.end()) {
            const double window = use.age_s - before->second.age_s;
            if (window < shortest_cpu_window_s) {
                use = before->second;
            } else {
                use.percent = std::max(0.0, 100 * (use.cpu_time_s - before->second.cpu_time_s) / window);
            }
        }
        current.emplace(ProcessKey::of(process), use);
    }
    processes_ = std::move(current);
}

std::optional<double> History::cpu_percent(const Process& process) const {
    const auto found = processes_.find(ProcessKey::of(process));
    return found == processes_.end() ? std::nullopt : found->second.percent;
}

} // namespace gpuward::tui

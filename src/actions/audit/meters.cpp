#include "actions/audit/meters.hpp"

#include <algorithm>
#include <set>

namespace gpuward::audit {

void Meters::Area::add(const Reading<double>& value, Seconds elapsed) {
    if (value && last_) {
        const double width_s = (elapsed - last_at_).count();
        area_ += (*value + *last_) / 2 * width_s;
        width_s_ += width_s;
    }
    last_ = value;
    last_at_ = elapsed;
}

Reading<double> Meters::Area::mean() const {
    return width_s_ > 0 ? Reading(area_ / width_s_) : last_;
}

Reading<double> Meters::Meter::energy_j(Seconds elapsed) const {
    // A counter that stood still or went back, as after a reset, is no measure.
    if (first_energy_j && last_energy_j && *last_energy_j > *first_energy_j) return *last_energy_j - *first_energy_j;
    return power_w.mean().map([&](double watts) { return watts * elapsed.count(); });
}

void Meters::add(const Snapshot& snapshot, Seconds elapsed) {
    for (const Gpu& gpu : snapshot.gpus) {
        const auto [place, is_first] = meters_.try_emplace(gpu.id());
        Meter& meter = place->second;
        if (is_first) {
            meter.device_id = gpu.device_id();
            meter.first_energy_j = gpu.energy_j;
        }
        meter.last_energy_j = gpu.energy_j;
        if (!meter.name) meter.name = gpu.name.or_else(meter.name);
        meter.memory_total_bytes = gpu.memory_total_bytes.or_else(meter.memory_total_bytes);
        meter.peak_memory_used_bytes = peak_of(meter.peak_memory_used_bytes, gpu.memory_used_bytes);
        meter.busy_percent.add(gpu.busy_percent, elapsed);
        meter.power_w.add(gpu.power_w, elapsed);
    }
}

void Meters::fill(Report& report, const Ledger& ledger) const {
    std::set<std::string> devices;
    for (const auto& [id, history] : ledger.gpus()) {
        const Meter& meter = meters_.at(id);
        const std::uint64_t peak = history.heaviest.known_bytes;
        const auto energy = meter.energy_j(report.elapsed);
        report.gpus.push_back({.index = history.index,
                               .id = id,
                               .name = meter.name,
                               .peak_processes = history.fullest.processes,
                               .peak_memory_bytes = history.memory_unknown ? *history.memory_unknown : Reading(peak),
                               .peak_memory_used_bytes = meter.peak_memory_used_bytes,
                               .memory_total_bytes = meter.memory_total_bytes,
                               .mean_busy_percent = meter.busy_percent.mean(),
                               .energy_j = energy});
        if (devices.empty()) report.energy_j = 0;
        if (devices.insert(meter.device_id).second && report.energy_j) {
            report.energy_j = energy.map([&](double joules) { return *report.energy_j + joules; });
        }
    }
    std::ranges::sort(report.gpus, {}, &GpuReport::index);
}

} // namespace gpuward::audit

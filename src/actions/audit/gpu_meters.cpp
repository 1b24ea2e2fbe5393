#include "actions/audit/gpu_meters.hpp"

#include <algorithm>
#include <set>

namespace gpuward::audit {

void GpuMeters::add(const Snapshot& snapshot, Seconds elapsed, Seconds length) {
    for (const Gpu& gpu : snapshot.gpus) {
        GpuMeter& meter = meters_[gpu.id()];
        GpuReport& report = meter.report;
        if (meter.device_id.empty()) meter.device_id = gpu.device_id();
        if (!report.name) report.name = gpu.name.or_else(report.name);
        report.memory_total_bytes = gpu.memory_total_bytes.or_else(report.memory_total_bytes);
        report.peak_memory_used_bytes = timeline::peak_of(report.peak_memory_used_bytes, gpu.memory_used_bytes);
        meter.busy_percent.add(gpu.busy_percent, elapsed);
        if (gpu.busy_percent) {
            const bool is_idle = *gpu.busy_percent < idle_below_percent;
            meter.idle_percent.add(is_idle ? 100 : 0, length);
            if (!is_idle) meter.working_busy_percent.add(*gpu.busy_percent, length);
        }
        meter.energy.add(gpu.energy_j, gpu.power_w, elapsed, gpu.power_cap_w);
    }
}

void GpuMeters::fill(AuditReport& report, const Peaks& peaks) const {
    std::set<std::string> devices;
    timeline::Energy total;
    for (const auto& [id, on_gpu] : peaks.gpus()) {
        const GpuMeter& meter = meters_.at(id);
        GpuReport& gpu = report.gpus.emplace_back(meter.report);
        gpu.index = on_gpu.index;
        gpu.id = id;
        gpu.peak_processes = on_gpu.most_processes.processes;
        gpu.peak_memory_bytes =
            on_gpu.memory_unknown ? *on_gpu.memory_unknown : Reading(on_gpu.most_memory.known_bytes);
        gpu.mean_busy_percent = meter.busy_percent.value();
        const Missing why = gpu.mean_busy_percent ? Missing::unsupported : gpu.mean_busy_percent.reason();
        gpu.idle_percent = meter.idle_percent.mean().or_else(why);
        gpu.working_busy_percent = meter.working_busy_percent.mean().or_else(why);
        gpu.energy_j = meter.energy.total().joules();
        if (devices.insert(meter.device_id).second) total += meter.energy.total();
    }
    report.energy_j = total.joules();
    std::ranges::sort(report.gpus, {}, &GpuReport::index);
}

} // namespace gpuward::audit

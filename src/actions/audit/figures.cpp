#include "actions/audit/figures.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "timeline/meters.hpp"

namespace gpuward::audit {

void Peaks::add(const Snapshot& snapshot, std::span<const FoundProcess> all_found) {
    std::map<int, GpuMoment> moments;
    for (const FoundProcess& found : all_found) {
        add_process(snapshot, found);
        for (const GpuUse& use : found.process->gpus) {
            GpuMoment& moment = moments[use.gpu];
            moment.shares.push_back({found.audited, use.memory_bytes, use.queues});
            moment.processes += found.audited.has_ended ? 0 : 1;
            moment.known_bytes +=
                std::min(use.own_bytes(), std::numeric_limits<std::uint64_t>::max() - moment.known_bytes);
        }
    }
    for (const auto& [gpu, moment] : moments) add_moment(snapshot.gpus[gpu], moment);
}

void Peaks::add_process(const Snapshot& snapshot, const FoundProcess& found) {
    const AuditedProcess& audited = found.audited;
    // It may have been counted in a sample that could not read its start time.
    if (auto earlier = processes_.extract(audited.key.pid_only())) {
        earlier.key() = audited.key;
        processes_.insert(std::move(earlier));
    }
    ProcessReport& report = processes_[audited.key];
    static_cast<AuditedProcess&>(report) = audited;
    report.peak_memory_bytes = timeline::peak_of(report.peak_memory_bytes, found.process->memory_bytes());
    for (const GpuUse& use : found.process->gpus) {
        const std::string id = snapshot.gpus[use.gpu].id();
        auto peak = std::ranges::find(report.gpus, id, &UsePeak::gpu_id);
        if (peak == report.gpus.end()) {
            peak = report.gpus.insert(std::ranges::upper_bound(report.gpus, use.gpu, {}, &UsePeak::gpu), {id, use.gpu});
        }
        peak->memory_bytes = timeline::peak_of(peak->memory_bytes, use.memory_bytes);
        peak->queues = timeline::peak_of(peak->queues, use.queues);
    }
}

void Peaks::add_moment(const Gpu& gpu, const GpuMoment& moment) {
    GpuPeaks& on_gpu = gpus_[gpu.id()];
    on_gpu.index = gpu.index;
    if (moment.processes >= on_gpu.most_processes.processes) on_gpu.most_processes = moment;
    if (moment.known_bytes >= on_gpu.most_memory.known_bytes) on_gpu.most_memory = moment;
    for (const GpuShare& share : moment.shares) {
        if (!share.memory_bytes) on_gpu.memory_unknown = share.memory_bytes.reason();
    }
}

std::vector<ProcessReport> Peaks::processes() const {
    std::vector<ProcessReport> all;
    all.reserve(processes_.size());
    for (const auto& [key, report] : processes_) all.push_back(report);
    std::ranges::stable_sort(all, {}, [](const AuditedProcess& audited) { return audited.rank; });
    return all;
}

void GpuMeters::add(const Snapshot& snapshot, Seconds elapsed) {
    for (const Gpu& gpu : snapshot.gpus) {
        GpuMeter& meter = meters_[gpu.id()];
        GpuReport& report = meter.report;
        if (meter.device_id.empty()) meter.device_id = gpu.device_id();
        if (!report.name) report.name = gpu.name.or_else(report.name);
        report.memory_total_bytes = gpu.memory_total_bytes.or_else(report.memory_total_bytes);
        report.peak_memory_used_bytes = timeline::peak_of(report.peak_memory_used_bytes, gpu.memory_used_bytes);
        meter.busy_percent.add(gpu.busy_percent, elapsed);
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
        gpu.energy_j = meter.energy.total().joules();
        if (devices.insert(meter.device_id).second) total += meter.energy.total();
    }
    report.energy_j = total.joules();
    std::ranges::sort(report.gpus, {}, &GpuReport::index);
}

} // namespace gpuward::audit

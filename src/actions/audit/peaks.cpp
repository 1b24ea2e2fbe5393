#include "actions/audit/peaks.hpp"

#include <algorithm>
#include <limits>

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

} // namespace gpuward::audit

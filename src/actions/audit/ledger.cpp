#include "actions/audit/ledger.hpp"

#include <algorithm>
#include <limits>

#include "timeline/meters.hpp"

namespace gpuward::audit {

void Ledger::add(const Snapshot& snapshot, std::span<const Attendee> attendees) {
    std::map<int, Crowd> crowds;
    for (const Attendee& attendee : attendees) {
        add_process(snapshot, attendee);
        for (const GpuUse& use : attendee.process->gpus) {
            Crowd& crowd = crowds[use.gpu];
            crowd.shares.push_back({attendee.member, use.memory_bytes, use.queues});
            crowd.processes += attendee.member.has_ended ? 0 : 1;
            crowd.known_bytes +=
                std::min(use.own_bytes(), std::numeric_limits<std::uint64_t>::max() - crowd.known_bytes);
        }
    }
    for (const auto& [gpu, crowd] : crowds) add_crowd(snapshot.gpus[gpu], crowd);
}

void Ledger::add_process(const Snapshot& snapshot, const Attendee& attendee) {
    const Member& member = attendee.member;
    // It may have been counted in a sample that could not read its start time.
    if (auto earlier = processes_.extract(member.key.pid_only())) {
        earlier.key() = member.key;
        processes_.insert(std::move(earlier));
    }
    ProcessReport& report = processes_[member.key];
    static_cast<Member&>(report) = member;
    report.peak_memory_bytes = timeline::peak_of(report.peak_memory_bytes, attendee.process->memory_bytes());
    for (const GpuUse& use : attendee.process->gpus) {
        const std::string id = snapshot.gpus[use.gpu].id();
        auto peak = std::ranges::find(report.gpus, id, &UsePeak::gpu_id);
        if (peak == report.gpus.end()) {
            peak = report.gpus.insert(std::ranges::upper_bound(report.gpus, use.gpu, {}, &UsePeak::gpu), {id, use.gpu});
        }
        peak->memory_bytes = timeline::peak_of(peak->memory_bytes, use.memory_bytes);
        peak->queues = timeline::peak_of(peak->queues, use.queues);
    }
}

void Ledger::add_crowd(const Gpu& gpu, const Crowd& crowd) {
    GpuHistory& history = gpus_[gpu.id()];
    history.index = gpu.index;
    if (crowd.processes >= history.fullest.processes) history.fullest = crowd;
    if (crowd.known_bytes >= history.heaviest.known_bytes) history.heaviest = crowd;
    for (const Crowd::Share& share : crowd.shares) {
        if (!share.memory_bytes) history.memory_unknown = share.memory_bytes.reason();
    }
}

std::vector<ProcessReport> Ledger::processes() const {
    std::vector<ProcessReport> all;
    all.reserve(processes_.size());
    for (const auto& [key, report] : processes_) all.push_back(report);
    std::ranges::stable_sort(all, {}, [](const Member& member) { return member.rank; });
    return all;
}

} // namespace gpuward::audit

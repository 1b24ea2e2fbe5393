#pragma once

#include <map>
#include <span>
#include <string>

#include "actions/audit/process_finder.hpp"
#include "actions/audit/report.hpp"

namespace gpuward::audit {

/// What one process had on one GPU.
struct GpuShare {
    AuditedProcess audited;
    Reading<std::uint64_t> memory_bytes;
    Reading<std::uint32_t> queues;
};

/// The command's processes on one GPU at one moment.
struct GpuMoment {
    std::vector<GpuShare> shares;
    std::size_t processes = 0; // those that have not ended
    std::uint64_t known_bytes = 0;
};

struct GpuPeaks {
    int index = 0;
    GpuMoment most_processes; // with the most processes
    GpuMoment most_memory;    // with the most memory
    std::optional<Missing> memory_unknown;
};

/// The peaks of the command's processes. It grows with their number, and not with time.
class Peaks {
public:
    void add(const Snapshot& snapshot, std::span<const FoundProcess> all_found);

    /// By GPU id.
    const std::map<std::string, GpuPeaks>& gpus() const { return gpus_; }
    /// By rank, then by PID.
    std::vector<ProcessReport> processes() const;

private:
    void add_process(const Snapshot& snapshot, const FoundProcess& found);
    void add_moment(const Gpu& gpu, const GpuMoment& moment);

    std::map<std::string, GpuPeaks> gpus_;
    std::map<ProcessKey, ProcessReport> processes_;
};

} // namespace gpuward::audit

#pragma once

#include <map>
#include <span>

#include "actions/audit/report.hpp"
#include "actions/audit/roll_call.hpp"

namespace gpuward::audit {

/// One GPU at one moment, and who of the command was on it.
struct Crowd {
    struct Share {
        Member member;
        Reading<std::uint64_t> memory_bytes;
        Reading<std::uint32_t> queues;
    };

    std::vector<Share> shares;
    std::size_t processes = 0; // those that have not ended
    std::uint64_t known_bytes = 0;
};

struct GpuHistory {
    int index = 0;
    Crowd fullest;  // with the most processes
    Crowd heaviest; // with the most memory
    std::optional<Missing> memory_unknown;
};

/// The peaks of the command's processes. It grows with their number, and not with time.
class Ledger {
public:
    void add(const Snapshot& snapshot, std::span<const Attendee> attendees);

    /// By GPU id.
    const std::map<std::string, GpuHistory>& gpus() const { return gpus_; }
    /// By rank, then by PID.
    std::vector<ProcessReport> processes() const;

private:
    void add_process(const Snapshot& snapshot, const Attendee& attendee);
    void add_crowd(const Gpu& gpu, const Crowd& crowd);

    std::map<std::string, GpuHistory> gpus_;
    std::map<ProcessKey, ProcessReport> processes_;
};

} // namespace gpuward::audit

#pragma once

#include <string>
#include <vector>

#include "checks/report.hpp"
#include "export/sinks/outbox.hpp"

namespace gpuward::exporter {

/// One snapshot with its findings, as every output sees it.
struct Sample {
    checks::Report report;
    std::vector<int> gpus; // those to export
    Clock::time_point taken{};
    Clock::time_point slow_taken{};
    Seconds duration{};

    const Snapshot& snapshot() const { return report.snapshot; }
    std::vector<const Gpu*> exported_gpus() const;
    /// One GPU of each device, to speak for it.
    std::vector<const Gpu*> exported_devices() const;
};

/// How the monitor itself is doing.
struct Vitals {
    std::uint64_t samples = 0;
    std::uint64_t failed_samples = 0;
    std::uint64_t skipped_samples = 0;
    bool config_loaded = true; // false after a reload that failed
    Seconds interval{};
    Clock::time_point last_success = Clock::now();
    std::vector<SinkCounts> sinks;
};

struct CheckVerdict {
    std::string check;
    Verdict verdict;
};

/// Each check's worst, in the findings' order.
std::vector<CheckVerdict> check_verdicts(const std::vector<Finding>& findings);
/// The worst of the findings that name this GPU.
Verdict verdict_of_gpu(const std::vector<Finding>& findings, int gpu);

} // namespace gpuward::exporter

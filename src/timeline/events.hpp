#pragma once

#include <set>

#include "checks/report.hpp"
#include "model/finding.hpp"

// What a run of samples shows to have happened. Events are plain data, which each consumer formats as it needs.
namespace gpuward::timeline {

/// A check's problems are no longer those of the sample before. There is one of these for each of its findings.
struct VerdictChanged {
    WallTime time;
    Finding finding;
};

/// Tells what changed from one report to the next, so that a lasting fault is one event.
class VerdictWatch {
public:
    /// Before the first report there are taken to be no problems.
    std::vector<VerdictChanged> observe(const checks::Report& report);

private:
    std::map<std::string, std::set<std::string>> problems_; // by check
};

} // namespace gpuward::timeline

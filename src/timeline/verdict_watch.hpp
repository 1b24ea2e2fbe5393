#pragma once

#include "checks/report.hpp"
#include "timeline/events.hpp"

namespace gpuward::timeline {

/// Tells what changed from one report to the next, so that a lasting fault is one event.
class VerdictWatch {
public:
    /// Before the first report there are taken to be no problems.
    std::vector<Event> observe(const checks::Report& report);

private:
    std::map<std::string, std::set<std::string>> problems_; // by check
};

} // namespace gpuward::timeline

#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "checks/report.hpp"
#include "export/record.hpp"

namespace gpuward::exporter {

/// One for each of the report's results.
std::vector<LogRecord> check_records(const checks::Report& report);

/// Turns a run of reports into records of what changed, so that a lasting fault is logged once.
class CheckWatch {
public:
    /// The results of each check whose problems are not those of the last report. At first there are taken to be none.
    std::vector<LogRecord> changes(const checks::Report& report);

private:
    std::map<std::string, std::set<std::string>> problems_; // by check
};

} // namespace gpuward::exporter

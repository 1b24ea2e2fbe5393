#pragma once

#include <vector>

#include "checks/report.hpp"
#include "export/record.hpp"
#include "timeline/events.hpp"

namespace gpuward::exporter {

std::vector<LogRecord> event_records(const std::vector<timeline::Event>& events);

/// One for each of the report's results.
std::vector<LogRecord> check_records(const checks::Report& report);

} // namespace gpuward::exporter

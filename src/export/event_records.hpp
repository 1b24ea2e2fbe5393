#pragma once

#include <vector>

#include "checks/report.hpp"
#include "export/record.hpp"
#include "timeline/events.hpp"

namespace gpuward::exporter {

std::vector<EventRecord> event_records(const std::vector<timeline::Event>& events);

/// One for each of the report's results.
std::vector<EventRecord> check_records(const checks::Report& report);

} // namespace gpuward::exporter

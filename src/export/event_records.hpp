#pragma once

#include <vector>

#include "checks/report.hpp"
#include "export/record.hpp"
#include "model/stretch.hpp"
#include "timeline/events.hpp"

namespace gpuward::exporter {

EventRecord job_record(const Stretch& stretch, std::string_view host);

std::vector<EventRecord> check_records(const std::vector<timeline::VerdictChanged>& changes);

/// One for each of the report's results.
std::vector<EventRecord> check_records(const checks::Report& report);

} // namespace gpuward::exporter

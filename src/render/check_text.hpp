#pragma once

#include <string>

#include "checks/report.hpp"
#include "render/table.hpp"

namespace gpuward::render {

/// For people: a line for each check and each problem, and what to do about it.
std::string report_text(const checks::Report& report, const Display& display);

/// A Nagios plugin's output: the status and performance data on the first line, then a line for each problem.
std::string report_nagios(const checks::Report& report);
/// For a check that could not start.
std::string nagios_unknown(std::string_view message);

} // namespace gpuward::render

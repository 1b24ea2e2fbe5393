#pragma once

#include <string>

#include "actions/audit/report.hpp"
#include "render/table.hpp"

namespace gpuward::audit {

std::string report_text(const Report& report, const Display& display);
/// Only the lines for assertions that did not pass.
std::string complaints_text(const Report& report, const Display& display);
std::string report_json(const Report& report);

} // namespace gpuward::audit

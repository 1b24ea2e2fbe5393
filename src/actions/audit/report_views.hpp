#pragma once

#include <string>

#include "actions/audit/report.hpp"
#include "render/table.hpp"

namespace gpuward::audit {

std::string report_text(const AuditReport& report, const Display& display);
/// Only the lines for assertions that did not pass.
std::string unmet_assertions_text(const AuditReport& report, const Display& display);
std::string report_json(const AuditReport& report);

} // namespace gpuward::audit

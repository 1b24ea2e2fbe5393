#pragma once

#include <vector>

#include "actions/audit/peaks.hpp"
#include "actions/audit/report.hpp"

namespace gpuward::audit {

/// One result for each assertion that was asked for.
std::vector<AssertionFinding> judge(const Assertions& assertions, const Peaks& peaks);

/// "PID 4242 (rank 1)", or "host PID 28290" for one that has no other here.
std::string describe(const AuditedProcess& audited);

} // namespace gpuward::audit

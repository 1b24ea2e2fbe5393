#pragma once

#include <vector>

#include "actions/audit/ledger.hpp"
#include "actions/audit/report.hpp"

namespace gpuward::audit {

/// One result for each assertion that was asked for.
std::vector<AssertionResult> judge(const Assertions& assertions, const Ledger& ledger);

/// "PID 4242 (rank 1)", or "host PID 28290" for one that has no other here.
std::string describe(const Member& member);

} // namespace gpuward::audit

#pragma once

#include "checks/report.hpp"
#include "sources/origin.hpp"

// A self-test and the history. Neither fails it: what goes wrong is told on standard error.
namespace gpuward::selftest {

/// Gives each result of the snapshot's run what the same board has done before.
void recall_speeds(const sources::Origin& origin, Snapshot& snapshot);

/// Keeps each board's verdicts, the speeds of what passed, and an event for each fault.
void record_selftest(const sources::Origin& origin, const checks::Report& report);

} // namespace gpuward::selftest

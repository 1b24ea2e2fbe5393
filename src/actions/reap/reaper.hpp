#pragma once

#include "actions/reap/outcome.hpp"
#include "actions/reap/plan.hpp"
#include "sources/collector.hpp"

namespace gpuward::reap {

/// Waits, sends SIGTERM, then SIGKILL, and confirms that the memory came back, each for as long as `settings.reap`
/// says. Under --root and demo it is always a dry run.
Result<ReapOutcome> reap(sources::Collector& collector, const os::Folder& root, const Aim& aim,
                         const config::Settings& settings, bool dry_run = false);

} // namespace gpuward::reap

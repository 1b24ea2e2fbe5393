#pragma once

#include <string>
#include <vector>

#include "actions/audit/report.hpp"
#include "os/fd.hpp"
#include "timeline/sampler.hpp"

namespace gpuward::audit {

constexpr int exit_broken = 120;
constexpr int exit_cannot_tell = 121;
constexpr int exit_own_failure = 125;

struct AuditRequest {
    std::vector<std::string> command; // or else
    std::optional<int> pid;
    Assertions assertions;
    bool skip_unknown = false;
    bool graphics = false;
    Seconds interval{0.1};
    Seconds read_timeout{5};
};

timeline::SamplingPlan sampling_plan(const AuditRequest& request);

struct AuditResult {
    AuditReport report;
    std::optional<Error> log_failure;
};

/// Starts the command or finds the process, and samples until it ends. `at_start` is the sampler's first sample.
/// Where the command could not be run, the error's system_code says why.
Result<AuditResult> follow(const AuditRequest& request, sources::Collector& collector, timeline::Sampler& sampler,
                           const Snapshot& at_start, const os::Fd& log);

/// The command's own, unless that is 0.
int exit_code_for(const AuditReport& report);

} // namespace gpuward::audit

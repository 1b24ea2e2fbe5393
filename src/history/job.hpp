#pragma once

#include <string>

#include "model/history_report.hpp"
#include "sources/origin.hpp"

// `gpuward job`.
namespace gpuward::history {

struct JobQuery {
    std::string kind; // "job", "pod", "container" or "pid"
    std::string name;
};

/// The error is ENOENT for one that is not known.
Result<JobReport> read_job(const sources::Origin& origin, const JobQuery& query);

} // namespace gpuward::history

#pragma once

#include <string>
#include <vector>

#include "base/display.hpp"
#include "fleet/remote.hpp"

// `gpuward job --hosts`.
namespace gpuward::fleet {

struct JobAnswer {
    enum class Kind : std::uint8_t { known, not_known, silent };

    std::string host;
    Kind kind = Kind::silent;
    std::string error{};    // why there is no document
    std::string document{}; // the host's `job --json`
    Json summary{};         // the same, parsed, without the charts that make up most of it
};

/// One for each host, in their order.
Result<std::vector<JobAnswer>> ask_about_job(const RemoteQuestion& question);

Hosts hosts_that(const std::vector<JobAnswer>& answers, JobAnswer::Kind kind);

std::string job_answers_text(const std::vector<JobAnswer>& answers, const Display& display);
std::string job_answers_json(const std::vector<JobAnswer>& answers);

} // namespace gpuward::fleet

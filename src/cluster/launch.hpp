#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/child.hpp"

namespace gpuward::cluster {

struct Launch {
    std::vector<std::string> command; // a path or a name on PATH, then its arguments
    Seconds time_limit{300};
    std::optional<Environment> environment{}; // ours if absent
    bool merge_errors = true;
};

/// An error means that the program could not be started.
using LaunchResult = Result<os::ChildOutcome>;

/// "exit status 3" or "signal 9".
std::string describe_end(const os::ChildOutcome& outcome);

/// srun's --time, a little past our own limit: it ends the step even if srun is killed before it can.
std::string srun_time_option(Seconds time_limit);

} // namespace gpuward::cluster

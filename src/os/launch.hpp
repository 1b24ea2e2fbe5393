#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/child.hpp"

namespace gpuward::os {

struct Launch {
    std::vector<std::string> command; // a path or a name on PATH, then its arguments
    Seconds time_limit{300};
    std::optional<Environment> environment{}; // ours if absent
    bool merge_errors = true;
};

/// An error means that the program could not be started.
using LaunchResult = Result<ChildOutcome>;

/// "exit status 3" or "signal 9".
std::string describe_end(const ChildOutcome& outcome);

} // namespace gpuward::os

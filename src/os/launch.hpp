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

} // namespace gpuward::os

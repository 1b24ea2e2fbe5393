#pragma once

#include <vector>

#include "model/finding.hpp"

namespace gpuward::checks {

/// What went wrong with one copy between two GPUs.
struct CopyProblem {
    int from = 0, to = 0;
    Finding finding;
};

/// One finding for each GPU that has the same trouble with several others, and one for each pair that is left.
std::vector<Finding> put_on_gpus(const std::vector<CopyProblem>& problems);

} // namespace gpuward::checks

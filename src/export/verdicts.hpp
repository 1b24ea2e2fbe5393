#pragma once

#include "model/finding.hpp"

namespace gpuward::exporter {

struct CheckVerdict {
    std::string check;
    Verdict verdict;
};

/// Each check's worst, in the findings' order.
std::vector<CheckVerdict> check_verdicts(const std::vector<Finding>& findings);
/// The worst of the findings that name this GPU.
Verdict verdict_of_gpu(const std::vector<Finding>& findings, int gpu);

} // namespace gpuward::exporter

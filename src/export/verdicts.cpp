#include "export/verdicts.hpp"

#include <algorithm>

namespace gpuward::exporter {

std::vector<CheckVerdict> check_verdicts(const std::vector<Finding>& findings) {
    std::vector<CheckVerdict> verdicts;
    for (const Finding& finding : findings) {
        const auto known = std::ranges::find(verdicts, finding.check, &CheckVerdict::check);
        if (known == verdicts.end()) {
            verdicts.push_back({finding.check, finding.verdict});
        } else {
            known->verdict = std::max(known->verdict, finding.verdict);
        }
    }
    return verdicts;
}

Verdict verdict_of_gpu(const std::vector<Finding>& findings, int gpu) {
    Verdict worst = Verdict::skip;
    for (const Finding& finding : findings) {
        if (std::ranges::count(finding.gpus, gpu) > 0) worst = std::max(worst, finding.verdict);
    }
    return worst;
}

} // namespace gpuward::exporter

#include "checks/selftest/blame.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/lists.hpp"
#include "checks/report.hpp"

namespace gpuward::checks {

std::vector<Finding> put_on_gpus(const std::vector<CopyProblem>& problems) {
    std::map<std::pair<std::string, int>, std::set<int>> partners; // by rule and GPU
    for (const auto& [from, to, finding] : problems) {
        partners[{finding.rule, from}].insert(to);
        partners[{finding.rule, to}].insert(from);
    }
    std::map<std::tuple<std::vector<int>, std::string>, const CopyProblem*> worst;
    for (const CopyProblem& problem : problems) {
        const std::string& rule = problem.finding.rule;
        const std::size_t of_sender = partners[{rule, problem.from}].size();
        const std::size_t of_receiver = partners[{rule, problem.to}].size();
        std::vector<int> blamed;
        if (of_sender >= of_receiver) blamed.push_back(problem.from);
        if (of_receiver >= of_sender) blamed.push_back(problem.to);
        const CopyProblem*& kept = worst[{sorted_set(std::move(blamed)), rule}];
        if (kept == nullptr || is_worse(problem.finding, kept->finding)) kept = &problem;
    }
    std::vector<Finding> findings;
    for (const auto& [key, problem] : worst) {
        Finding& finding = findings.emplace_back(problem->finding);
        finding.gpus = std::get<0>(key);
        finding.message = fmt::format("from GPU {} to GPU {}, {}", problem->from, problem->to, finding.message);
        if (finding.gpus.size() == 1) {
            const std::set<int>& others = partners[{finding.rule, finding.gpus.front()}];
            finding.message += "; it had such trouble with GPUs " + format_number_list({others.begin(), others.end()});
        } else if (finding.verdict == Verdict::fail && (finding.rule == "crash" || finding.rule == "hang")) {
            finding.verdict = Verdict::unknown;
            finding.message += "; either of the two may be the cause";
            finding.action = "Look for the driver's messages in dmesg, and test again.";
        }
    }
    return findings;
}

} // namespace gpuward::checks

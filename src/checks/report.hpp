#pragma once

#include <string>
#include <vector>

#include "base/json_writer.hpp"
#include "model/finding.hpp"
#include "model/snapshot.hpp"

namespace gpuward::checks {

struct Report {
    Snapshot snapshot;             // gives the host, the time and the inventory
    std::vector<Finding> findings; // one for each device and rule; see `condensed`
    std::size_t judged_gpus = 0;

    Verdict verdict() const { return overall_verdict(findings); }
};

/// What must have been read for a full inventory.
constexpr Needs inventory_needs = Needs::name | Needs::board | Needs::firmware | Needs::temperature | Needs::busy |
                                  Needs::power | Needs::clocks | Needs::throttle;

/// For each check: its problems, the worst first; then one finding for the GPUs that passed; then one for each
/// reason to skip. Problems that read the same on several GPUs become one.
std::vector<Finding> condensed(const std::vector<Finding>& findings);

/// Whether it is the finding that a GPU hangs, is gone or is being reset.
bool says_no_answer(const Finding& finding);
/// Condensed for people: the checks that could not judge such a GPU are only named, in that finding's message.
std::vector<Finding> one_for_each_cause(const std::vector<Finding>& findings);

struct CheckVerdict {
    std::string check;
    Verdict verdict;
};

/// Each check's worst, in the findings' order.
std::vector<CheckVerdict> check_verdicts(const std::vector<Finding>& findings);
/// The worst of the findings that name this GPU.
Verdict verdict_of_gpu(const std::vector<Finding>& findings, int gpu);

/// Whether the limit is a minimum, so that a lower value is worse.
bool has_floor(const Finding& finding);
/// For findings of one rule. A value that was held to no limit, such as an idle GPU's clock, counts least.
bool is_worse(const Finding& finding, const Finding& than);

/// "GPU 5", "GPUs 0-3", or "node".
std::string where_of(const Finding& finding);
/// "ecc: GPU 5: 2 uncorrectable ECC errors". Not yet made printable.
std::string one_line(const Finding& finding);

} // namespace gpuward::checks

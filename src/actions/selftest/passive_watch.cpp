#include "actions/selftest/passive_watch.hpp"

#include "base/lists.hpp"
#include "checks/acknowledged.hpp"
#include "checks/readiness.hpp"

namespace gpuward::selftest {
namespace {

std::vector<std::string> watching_checks() {
    return {"responsive", "temperature", "throttle", "ecc", "kernel-log"};
}

health::Checker watching_checker(const config::Settings& settings) {
    return health::Checker(settings, {.checks = *checks::find_checks(watching_checks()), .remembers = true});
}

} // namespace

Needs PassiveWatch::needs(const config::Settings& settings) {
    return watching_checker(settings).request().needs;
}

PassiveWatch::PassiveWatch(sources::Collector& collector, const config::Settings& settings, const Snapshot& first,
                           std::vector<int> gpus)
    : collector_(collector),
      first_(first),
      gpus_(std::move(gpus)),
      checker_(watching_checker(settings)),
      start_(checks::acknowledge(first, {}, {all_indexes(first), true, {}, watching_checks()})) {
    // Older faults are not held against a GPU that is tested after its repair, but must not go unsaid.
    for (auto& objection : checks::objections_to(checks::Readiness::fit, first, gpus_, settings)) {
        if (!objection || objection->verdict != Verdict::fail) continue;
        earlier_.push_back(
            {.check = objection->check,
             .verdict = Verdict::skip,
             .gpus = objection->gpus,
             .message = fmt::format("tested despite its earlier failure of {}, which only gpuward check judges: {}",
                                    objection->check, objection->message),
             .remark = true});
    }
}

std::vector<Finding> PassiveWatch::judge_now() {
    auto snapshot = collector_.collect(checker_.request());
    if (!snapshot) return {{.check = "responsive", .verdict = Verdict::unknown, .message = snapshot.error().message}};
    snapshot->acknowledged = start_;
    std::vector<Finding> findings;
    for (const int gpu : gpus_) {
        const std::string id = first_.gpus[gpu].id();
        if (!indexes_of(*snapshot, {id}).empty()) continue;
        findings.push_back({.check = "gpu-count",
                            .verdict = snapshot->gpus_complete ? Verdict::fail : Verdict::unknown,
                            .ids = {id},
                            .message = "its driver no longer lists it",
                            .action = "Look for the driver's messages in dmesg."});
    }
    const std::vector<int> gpus = indexes_of(*snapshot, ids_of(first_, gpus_));
    if (!gpus.empty())
        std::ranges::move(checker_.judge(std::move(*snapshot), gpus).findings, std::back_inserter(findings));
    return findings;
}

void PassiveWatch::keep_if_worst(Finding finding) {
    finding.gpus = indexes_of(first_, finding.ids);
    finding.message = fmt::format("{} during the test: {}", finding.check, finding.message);
    const auto kept =
        std::ranges::find_if(worst_, [&](const Finding& other) { return other.has_same_subject(finding); });
    if (kept == worst_.end()) return worst_.push_back(std::move(finding));
    if (checks::is_worse(finding, *kept)) *kept = std::move(finding);
}

void PassiveWatch::look() {
    for (Finding& finding : judge_now()) {
        if (is_fault(finding.verdict)) keep_if_worst(std::move(finding));
    }
}

std::vector<Finding> PassiveWatch::conclude() {
    // One reading that is missed among many is no gap, so only this last look can be unknown.
    for (Finding& finding : judge_now()) {
        const bool could_not_look = finding.verdict == Verdict::skip && finding.remark;
        if (finding.verdict > Verdict::pass || could_not_look) keep_if_worst(std::move(finding));
    }
    for (Finding& old : earlier_) {
        const auto still_shows = [&](const Finding& now) { return now.check == old.check && now.gpus == old.gpus; };
        if (std::ranges::none_of(worst_, still_shows)) worst_.push_back(std::move(old));
    }
    return std::move(worst_);
}

} // namespace gpuward::selftest

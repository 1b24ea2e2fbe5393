#include "health/findings_record.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "checks/checks.hpp"
#include "os/worker.hpp"

namespace gpuward::health {
namespace {

constexpr Seconds time_to_write{3};

bool is_recorded_otherwise(const Finding& finding) {
    return finding.check == "kernel-log" || (finding.check == "ecc" && finding.rule == "uncorrectable") ||
           finding.rule == "lost" || finding.rule == "store" || checks::is_selftest_check(finding.check);
}

bool is_of_an_idle_check(const Finding& finding) {
    return std::ranges::any_of(checks::all_checks(), [&](const checks::Check* check) {
        return check->name == finding.check && check->set != checks::CheckSet::standard;
    });
}

/// "CHECK ID ", with "-" for the node as a whole.
std::string subject_of(const Finding& finding) {
    return fmt::format("{} {} ", finding.check, finding.ids.empty() ? "-" : finding.ids.front());
}

} // namespace

PastEvent event_of(const Finding& finding, const Snapshot& snapshot) {
    PastEvent event{EventKind::finding, snapshot.time,   snapshot.time,  finding.check,
                    finding.rule,       finding.verdict, finding.message};
    event.ids = finding.ids;
    if (!finding.ids.empty()) event.device = device_of(finding.ids.front());
    if (const Board* board = board_in(snapshot.past.boards, event.device)) event.board = board->number;
    event.source = fmt::format("{}{} {}", subject_of(finding), finding.rule, name_of(finding.verdict));
    return event;
}

store::FindingChanges finding_changes(const checks::Report& report, bool with_idle_checks) {
    const std::vector<std::string>& recorded = report.snapshot.past.problems;
    store::FindingChanges changes;
    std::vector<std::string> present;
    for (const Finding& finding : report.findings) {
        if (!is_fault(finding.verdict)) continue;
        PastEvent event = event_of(finding, report.snapshot);
        present.push_back(event.source);
        if (is_recorded_otherwise(finding) || (!with_idle_checks && is_of_an_idle_check(finding))) continue;
        if (std::ranges::count(recorded, event.source) == 0) changes.raised.push_back(std::move(event));
    }
    for (const std::string& key : recorded) {
        const auto speaks_of_it = [&](const Finding& finding) {
            const bool is_of_all = finding.ids.empty() && key.starts_with(finding.check + " ");
            return finding.verdict == Verdict::pass && (is_of_all || key.starts_with(subject_of(finding)));
        };
        if (std::ranges::count(present, key) == 0 && std::ranges::any_of(report.findings, speaks_of_it))
            changes.cleared.push_back(key);
    }
    return changes;
}

Result<> write_to_store(const sources::Origin& origin, const store::Store::Work& work) {
    const auto folder = sources::state_folder_for(origin);
    if (!folder) return fail("there is no state folder");
    return os::in_worker("writes the history", time_to_write,
                         [&] { return store::Store(*folder, store::Store::Access::write).write(work); });
}

} // namespace gpuward::health

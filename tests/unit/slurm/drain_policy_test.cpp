#include "slurm/drain_policy.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

namespace gpuward::slurm {
namespace {

using ::testing::ElementsAre;

constexpr std::uint64_t day = 86'400;
constexpr std::uint64_t today = 20'000 * day;

Finding on_gpu(int gpu, std::string check, Verdict verdict, std::string rule = "", std::string message = "bad") {
    return {.check = std::move(check),
            .verdict = verdict,
            .gpus = {gpu},
            .ids = {fmt::format("id{}", gpu)},
            .message = std::move(message),
            .rule = std::move(rule)};
}

DrainRecord drained_for(const std::vector<Finding>& findings) {
    DrainRecord record{drain_reason(findings, ""), {}, {}};
    record.add_causes(findings);
    return record;
}

/// Returns "" if the node may be resumed.
std::string obstacle(const DrainRecord& record, const std::vector<Finding>& findings, std::int64_t most_per_day = 2,
                     std::uint64_t now = today) {
    return obstacle_to_resuming(record, {{"IDLE", "DRAIN"}, record.reason}, findings, most_per_day, now).value_or("");
}

int any_between(int least, int most) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

/// One finding for each of three checks on each of three GPUs. One of them at least is a failure.
std::vector<Finding> any_failing_report() {
    std::vector<Finding> findings;
    for (const char* check : {"ecc", "pcie", "processes"}) {
        for (int gpu = 0; gpu < 3; ++gpu) {
            const auto verdict = static_cast<Verdict>(any_between(0, static_cast<int>(Verdict::fail)));
            findings.push_back(on_gpu(gpu, check, verdict, "", *rc::gen::arbitrary<std::string>()));
        }
    }
    findings[any_between(0, 8)].verdict = Verdict::fail;
    return findings;
}

std::vector<Finding> all_passing(std::vector<Finding> findings) {
    for (Finding& finding : findings) finding.verdict = Verdict::pass;
    return findings;
}

TEST(DrainReason, NamesTheFirstFailureCountsTheRestAndEndsWithTheJob) {
    std::vector findings{on_gpu(1, "clocks", Verdict::warn), on_gpu(5, "ecc", Verdict::fail, "", "2 errors")};
    EXPECT_EQ(drain_reason(findings, ""), "gpuward: ecc: GPU 5: 2 errors");
    findings.push_back(on_gpu(6, "pcie", Verdict::fail));
    EXPECT_EQ(drain_reason(findings, "41000"), "gpuward: ecc: GPU 5: 2 errors, and 1 more (job 41000)");
}

RC_GTEST_PROP(DrainReason, IsShortAndSafeInAShellWhateverTheMessagesHold, (const std::string& job)) {
    std::vector<Finding> findings = any_failing_report();
    for (Finding& finding : findings)
        finding.message.append(any_between(0, 200), static_cast<char>(any_between(0, 255)));
    const std::string reason = drain_reason(findings, job);
    RC_ASSERT(is_our_reason(reason));
    RC_ASSERT(reason.size() <= 160U);
    RC_ASSERT(std::ranges::all_of(reason, [](char c) { return c >= ' ' && c <= '~'; }));
    RC_ASSERT(reason.find_first_of("\"'`\\|$<>&;[]") == std::string::npos);
}

/// Otherwise the node would look as if an operator had taken it over, and would never be resumed.
RC_GTEST_PROP(DrainReason, IsRecognisedWhenScontrolShowsIt, ()) {
    const DrainRecord record = drained_for(any_failing_report());
    const auto state = parse_node_state(fmt::format(
        "NodeName=n1\n   State=IDLE+DRAIN Weight=1\n   Reason={} [root@2026-01-02T03:04:05]\n", record.reason));
    RC_ASSERT(state.has_value());
    RC_ASSERT(is_still_our_drain(record, *state));
}

TEST(Draining, ANodeThatIsOutOfServiceIsLeftAlone) {
    EXPECT_EQ(reason_to_set({{"IDLE", "DRAIN"}, "new PSU"}, "gpuward: new"), std::nullopt);
    EXPECT_EQ(reason_to_set({{"MIXED", "DRAIN"}, "gpuward: old"}, "gpuward: new"), std::nullopt);
    EXPECT_EQ(reason_to_set({{"IDLE", "FAIL"}, ""}, "gpuward: new"), std::nullopt);
}

TEST(Draining, ANodeThatIsDownIsDrainedAndKeepsAnOperatorsReason) {
    EXPECT_EQ(reason_to_set({{"IDLE"}, ""}, "gpuward: new"), "gpuward: new");
    EXPECT_EQ(reason_to_set({{"DOWN"}, "Not responding"}, "gpuward: new"), "gpuward: new");
    EXPECT_EQ(reason_to_set({{"DOWN"}, "gpuward: old"}, "gpuward: new"), "gpuward: new");
    EXPECT_EQ(reason_to_set({{"DOWN"}, "new PSU"}, "gpuward: new"), "new PSU");
}

TEST(Resuming, ADrainThatAnOperatorEndedOrTookOverIsNoLongerOurs) {
    const DrainRecord record = drained_for({on_gpu(5, "ecc", Verdict::fail)});
    EXPECT_TRUE(is_still_our_drain(record, {{"IDLE", "DRAIN"}, record.reason}));
    EXPECT_FALSE(is_still_our_drain(record, {{"IDLE"}, record.reason}));
    EXPECT_FALSE(is_still_our_drain(record, {{"IDLE", "DRAIN"}, "gpuward: saw ECC errors, RMA pending"}));
}

TEST(Resuming, ANodeThatIsDownOrDueToRebootIsNotResumed) {
    const DrainRecord record = drained_for({on_gpu(5, "ecc", Verdict::fail)});
    for (const char* flag : {"DOWN", "REBOOT_REQUESTED", "REBOOT_ISSUED"}) {
        EXPECT_EQ(
            obstacle_to_resuming(record, {{flag, "DRAIN"}, record.reason}, {on_gpu(5, "ecc", Verdict::pass)}, 2, today),
            "it is down, or due to reboot");
    }
}

TEST(Resuming, TheCheckThatFailedMustPassOnTheGpuThatFailed) {
    const DrainRecord record = drained_for({on_gpu(5, "ecc", Verdict::fail)});
    EXPECT_EQ(obstacle(record, {on_gpu(5, "ecc", Verdict::pass)}), "");
    for (const Finding& finding : {on_gpu(4, "ecc", Verdict::pass), on_gpu(5, "pcie", Verdict::pass),
                                   on_gpu(5, "ecc", Verdict::skip), on_gpu(5, "ecc", Verdict::warn)}) {
        EXPECT_EQ(obstacle(record, {finding}), "ecc does not pass on id5");
    }
    EXPECT_EQ(obstacle({}, {on_gpu(5, "ecc", Verdict::pass)}), "there is no record of what drained it");
}

TEST(Resuming, APassOfAnotherRuleDoesNotMakeUpForSkippingTheOneThatFailed) {
    const DrainRecord record = drained_for({on_gpu(5, "pcie", Verdict::fail, "width")});
    EXPECT_EQ(obstacle(record, {on_gpu(5, "pcie", Verdict::skip, "width"), on_gpu(5, "pcie", Verdict::pass, "speed")}),
              "pcie does not pass on id5");
    EXPECT_EQ(obstacle(record, {on_gpu(5, "pcie", Verdict::pass, "width"), on_gpu(5, "pcie", Verdict::skip, "speed")}),
              "");
}

TEST(Resuming, AFailureOfTheWholeNodeNeedsItsCheckToPassOnEveryGpu) {
    const DrainRecord record = drained_for({{.check = "gpu-count", .verdict = Verdict::fail}});
    const Finding passed{.check = "gpu-count", .verdict = Verdict::pass};
    EXPECT_EQ(obstacle(record, {passed}), "");
    EXPECT_EQ(obstacle(record, {passed, on_gpu(2, "gpu-count", Verdict::warn)}), "gpu-count does not pass");
}

RC_GTEST_PROP(Resuming, OneChangedFindingBlocksItOnlyIfThatWasACauseOrIsUnknownOrFails, ()) {
    const std::vector<Finding> before = any_failing_report();
    const DrainRecord record = drained_for(before);
    std::vector<Finding> after = all_passing(before);
    RC_ASSERT(obstacle(record, after).empty());

    const int changed = any_between(0, 8);
    const Verdict verdict = *rc::gen::element(Verdict::skip, Verdict::warn, Verdict::unknown, Verdict::fail);
    after[changed].verdict = verdict;
    const bool blocks =
        before[changed].verdict == Verdict::fail || verdict == Verdict::unknown || verdict == Verdict::fail;
    RC_ASSERT(obstacle(record, after).empty() == !blocks);
}

TEST(Resuming, AResumeCountsForExactlyOneDay) {
    DrainRecord record = drained_for({on_gpu(5, "ecc", Verdict::fail)});
    record.resumed_at = {today - day, today - day + 1, today + 60}; // the clock may have been set back
    EXPECT_THAT(recent_resumes(record, today), ElementsAre(today - day + 1, today + 60));
    EXPECT_EQ(obstacle(record, {on_gpu(5, "ecc", Verdict::pass)}, 2), "it was resumed 2 times in the last day");
    EXPECT_EQ(obstacle(record, {on_gpu(5, "ecc", Verdict::pass)}, 3), "");
}

RC_GTEST_PROP(Resuming, ANodeThatKeepsFailingGetsItsDailyResumesAndNoMore, ()) {
    const int most_per_day = any_between(0, 4);
    DrainRecord record = drained_for({on_gpu(5, "ecc", Verdict::fail)});
    std::vector<std::uint64_t> every_resume;
    for (std::uint64_t now = today; now < today + 5 * day; now += any_between(1, 12) * day / 24) {
        const auto in_last_day = std::ranges::count_if(every_resume, [&](auto time) { return now - time < day; });
        const bool resumes = obstacle(record, {on_gpu(5, "ecc", Verdict::pass)}, most_per_day, now).empty();
        RC_ASSERT(resumes == (in_last_day < most_per_day));
        record.resumed_at = recent_resumes(record, now);
        if (resumes) record.resumed_at.push_back(every_resume.emplace_back(now));
    }
}

RC_GTEST_PROP(DrainRecord, HoldsEachFailureOnceAndSurvivesBeingStored, (const std::vector<std::uint32_t>& times)) {
    const std::vector<Finding> findings = any_failing_report();
    DrainRecord record = drained_for(findings);
    record.add_causes(findings);
    record.resumed_at.assign(times.begin(), times.end());
    RC_ASSERT(std::ssize(record.causes) == std::ranges::count(findings, Verdict::fail, &Finding::verdict));

    const auto stored = parse_drain_record(drain_record_text(record));
    RC_ASSERT(stored.has_value());
    RC_ASSERT(stored->reason == record.reason);
    RC_ASSERT(stored->causes == record.causes);
    RC_ASSERT(stored->resumed_at == record.resumed_at);
}

} // namespace
} // namespace gpuward::slurm

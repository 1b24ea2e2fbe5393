#include <gmock/gmock.h>

#include "base/lists.hpp"
#include "checks/checks.hpp"
#include "checks/report.hpp"

namespace gpuward::checks {
namespace {

using GpuVerdicts = std::vector<Verdict>;
constexpr Verdict passes = Verdict::pass, warns = Verdict::warn, fails = Verdict::fail, unsure = Verdict::unknown;

/// GPUs of one model in one hive, on which nothing has happened yet.
Snapshot tested_node(int count) {
    Snapshot snapshot{.selftest = SelftestRun{}};
    for (int index = 0; index < count; ++index) {
        Gpu& gpu = snapshot.gpus.emplace_back();
        gpu.index = index;
        gpu.pci = PciAddress{0, static_cast<std::uint8_t>(index + 1)};
        gpu.hive_id = 7;
    }
    return snapshot;
}

TrialResult right(int gpu, double speed = 100) {
    return {.trial = Trial::memory, .gpu = gpu, .is_done = true, .speed = speed};
}

TrialResult wrong(int gpu, std::uint64_t digest, std::uint64_t count = 1) {
    return {.trial = Trial::memory, .gpu = gpu, .wrong = WrongData{Trial::memory, count, 1000, digest}};
}

TrialResult hung(int gpu) {
    return {.trial = Trial::memory, .gpu = gpu, .stop = TrialStop{TrialStop::Kind::hang}};
}

GpuVerdicts verdicts_of(Snapshot snapshot, std::vector<TrialResult> results) {
    const CheckList check = *find_checks(std::array{std::string(kind_of(results.front().trial).check)});
    snapshot.selftest->results = std::move(results);
    const std::vector<Finding> findings = judge(snapshot, all_indexes(snapshot), check, {}, check);
    return mapped(all_indexes(snapshot), [&](int gpu) { return verdict_of_gpu(findings, gpu); });
}

GpuVerdicts verdicts_of(const std::vector<TrialResult>& results) {
    return verdicts_of(tested_node(static_cast<int>(results.size())), results);
}

TEST(Selftest, TheSameWrongAnswerOnEveryGpuIsUnknown) {
    EXPECT_EQ(verdicts_of({wrong(0, 5), wrong(1, 5), wrong(2, 5)}), (GpuVerdicts{unsure, unsure, unsure}));
    EXPECT_EQ(verdicts_of({wrong(0, 5), wrong(1, 5), right(2)}), (GpuVerdicts{fails, fails, passes}));
    EXPECT_EQ(verdicts_of({wrong(0, 5), wrong(1, 6)}), (GpuVerdicts{fails, fails}));
}

TEST(Selftest, AGpuThatIsMostlyWrongFailsOnlyBesideOneThatIsRight) {
    EXPECT_EQ(verdicts_of({wrong(0, 5)}), GpuVerdicts{fails});
    EXPECT_EQ(verdicts_of({wrong(0, 5, 900)}), GpuVerdicts{unsure});
    EXPECT_EQ(verdicts_of({wrong(0, 5, 900), right(1)}), (GpuVerdicts{fails, passes}));
}

TEST(Selftest, AnotherModelVouchesForNothing) {
    TrialResult other = right(2, 1000);
    other.setup = "another";
    EXPECT_EQ(verdicts_of({wrong(0, 5), wrong(1, 5), other}), (GpuVerdicts{unsure, unsure, passes}));
    EXPECT_EQ(verdicts_of({right(0), right(1), other}), (GpuVerdicts{passes, passes, passes}));
}

TEST(Selftest, AHiveThatStopsAsAWholeCondemnsNoneOfItsGpus) {
    Snapshot node = tested_node(3);
    EXPECT_EQ(verdicts_of(node, {hung(0), hung(1), right(2)}), (GpuVerdicts{fails, fails, passes}));
    node.gpus[2].hive_id = 8;
    EXPECT_EQ(verdicts_of(node, {hung(0), hung(1), right(2)}), (GpuVerdicts{unsure, unsure, passes}));
    EXPECT_EQ(verdicts_of({hung(0)}), GpuVerdicts{unsure});
}

TEST(Selftest, SlowGpusWarnEvenWhereTheyAreHalfOfTheNode) {
    EXPECT_EQ(verdicts_of({right(0, 79), right(1, 79), right(2), right(3)}),
              (GpuVerdicts{warns, warns, passes, passes}));
    EXPECT_EQ(verdicts_of({right(0, 80), right(1), right(2), right(3, 150)}),
              (GpuVerdicts{passes, passes, passes, passes}));
}

TEST(Selftest, AHangBetweenTwoGpusIsPutOnOneOnlyOnceItHasHappenedWithAnother) {
    const auto copy = [](TrialResult result, int to) {
        result.trial = Trial::peer;
        result.peer = to;
        return result;
    };
    std::vector results{copy(hung(0), 1), copy(right(0), 2), copy(right(1), 2), copy(right(2), 3)};
    EXPECT_EQ(verdicts_of(tested_node(4), results), (GpuVerdicts{unsure, unsure, passes, passes}));
    results.push_back(copy(hung(3), 1));
    EXPECT_EQ(verdicts_of(tested_node(4), results), (GpuVerdicts{passes, fails, passes, passes}));
}

} // namespace
} // namespace gpuward::checks

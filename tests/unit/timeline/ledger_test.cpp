#include "timeline/ledger.hpp"

#include <gtest/gtest.h>

#include "generators.hpp"

namespace gpuward::timeline {
namespace {

/// One GPU, and job 7 on it, at whatever time a test says.
class LedgerTest : public testing::Test {
protected:
    LedgerTest() {
        gpu.pci = PciAddress{0, 3};
        gpu.busy_percent = 50.0;
        job.pid = 500;
        job.owner.slurm_job = "7";
        job.gpus = {{.gpu = 0, .memory_bytes = GiB}};
    }

    std::vector<Stretch> observe(int seconds, std::vector<Process> processes) {
        Sample sample{.report = {.snapshot = node}, .gpus = {0}};
        sample.taken += std::chrono::seconds(seconds);
        sample.time = shifted({}, Seconds(seconds) + clock_error);
        sample.clock_was_set = clock_error != std::exchange(last_clock_error, clock_error);
        sample.report.snapshot.gpus = {gpu};
        sample.report.snapshot.processes = std::move(processes);
        return ledger.observe(sample);
    }

    static Stretch only(const std::vector<Stretch>& events) {
        EXPECT_EQ(events.size(), 1U);
        return events.at(0);
    }

    Snapshot node;
    Gpu gpu;
    Process job;
    Ledger ledger;
    Seconds clock_error{1e9}, last_clock_error = clock_error;
};

TEST_F(LedgerTest, EnergyComesFromTheCounterAndFromPowerAcrossAReset) {
    gpu.power_w = 100.0;
    int time = 0;
    for (const double counter : {5000.0, 8000.0, 20.0, 2020.0}) {
        gpu.energy_j = counter;
        observe(time += 10, {job});
    }
    const Stretch account = only(observe(50, {}));
    EXPECT_EQ(account.energy_j, Reading(3000.0 + 1000 + 2000));
    EXPECT_EQ(account.gpu_seconds, 30);
}

TEST_F(LedgerTest, EnergyMeasuredForPartOfTheTimeIsUnknown) {
    gpu.power_w = 100.0;
    observe(0, {job});
    observe(10, {job});
    gpu.power_w = Missing::timeout;
    observe(20, {job});
    EXPECT_EQ(only(observe(30, {})).energy_j, Reading<double>(Missing::timeout));
}

TEST_F(LedgerTest, AJobIsKeptWhileNvidiasGpuDoesNotAnswerButNotForEver) {
    gpu.source = GpuSource::nvml;
    observe(0, {job});
    gpu.state = GpuState::unresponsive;
    EXPECT_TRUE(observe(600, {}).empty());
    EXPECT_FALSE(only(observe(1000, {})).finished);
}

TEST_F(LedgerTest, AMonitorThatNeverSeesEverythingStillEndsJobs) {
    node.processes_complete = false;
    observe(0, {job});
    const Stretch closed = only(observe(10, {}));
    EXPECT_TRUE(closed.finished);
    EXPECT_EQ(closed.shared, std::nullopt);
}

TEST_F(LedgerTest, AJobThatShowsAfterABlindSampleWasNotSeenFromItsStart) {
    for (const bool could_see : {false, true}) {
        ledger = {};
        node.processes_complete = could_see;
        observe(0, {});
        node.processes_complete = true;
        observe(10, {job});
        EXPECT_EQ(only(observe(20, {})).seen_from_start, could_see);
    }
}

TEST_F(LedgerTest, AJobThatShowsAfterAFailedSampleWasNotSeenFromItsStart) {
    observe(0, {});
    ledger.note_failed_sample();
    observe(20, {job});
    EXPECT_FALSE(only(observe(30, {})).seen_from_start);
}

TEST_F(LedgerTest, AReusedPidWithAnUnreadableCgroupIsNotBilled) {
    job.start_ticks = 1;
    observe(0, {job});
    job.start_ticks = 2;
    job.owner = {.unknown = Missing::denied};
    EXPECT_TRUE(observe(10, {job}).empty());
    EXPECT_EQ(only(observe(20, {})).gpu_seconds, 0);
}

TEST_F(LedgerTest, TheDriversRecordOfADeadProcessIsNotBilled) {
    observe(0, {job});
    job.alive = false;
    job.owner = {.unknown = Missing::gone};
    EXPECT_TRUE(only(observe(10, {job})).finished);
}

TEST_F(LedgerTest, LoadIsWeightedByTime) {
    for (const auto& [seconds, busy] : {std::pair{0, 100.0}, {1, 100.0}, {2, 0.0}, {10, 0.0}}) {
        gpu.busy_percent = busy;
        observe(seconds, {job});
    }
    EXPECT_DOUBLE_EQ(*only(observe(11, {})).mean_busy_percent, 15);
}

TEST_F(LedgerTest, OneSampleOfSharingLeavesLoadAndEnergyUnknown) {
    gpu.power_w = 100.0;
    Process other = job;
    other.pid = 501;
    other.owner = {};
    observe(0, {job});
    observe(10, {job, other});
    observe(20, {job});
    const Stretch account = only(observe(30, {}));
    EXPECT_EQ(account.shared, true);
    EXPECT_FALSE(account.mean_busy_percent);
    EXPECT_FALSE(account.energy_j);
    EXPECT_EQ(account.peak_memory_bytes, Reading(GiB));
}

TEST_F(LedgerTest, AJobThatOnlyAnEnvironmentNamesGetsNoAccountWithoutAUser) {
    job.owner.job_from_environment = true;
    observe(0, {job});
    EXPECT_TRUE(ledger.close_all().empty());
}

TEST_F(LedgerTest, AClockThatIsSetSplitsTheAccountAndLosesNoTime) {
    for (const double jump_s : {-7200.0, 86400.0}) {
        observe(0, {job});
        observe(10, {job});
        clock_error += Seconds(jump_s);
        const Stretch before = only(observe(20, {job}));
        observe(30, {job});
        const Stretch after = only(observe(40, {}));
        EXPECT_EQ(std::pair(before.gpu_seconds, after.gpu_seconds), std::pair(20.0, 10.0));
        EXPECT_EQ(before.end - before.start, Seconds(20));
        EXPECT_EQ(after.start - before.end, Seconds(jump_s));
        EXPECT_NE(before.id, after.id);
    }
}

TEST_F(LedgerTest, WorkOutsideAnyJobIsItsUsers) {
    job.owner = {.slurm_job = "7", .job_from_environment = true};
    job.uid = 1001;
    job.user = std::string("alice");
    observe(0, {job});
    EXPECT_EQ(only(observe(10, {})).holder().describe(), "alice");
}

TEST_F(LedgerTest, AJobKeepsOneAccountWhenItsNumberIsFoundLate) {
    job.owner = {.slurm_job = "9", .slurm_sluid = "sABC", .job_from_environment = true};
    observe(0, {job});
    job.owner = {.slurm_job = "7", .slurm_sluid = "sABC"};
    EXPECT_TRUE(observe(10, {job}).empty());
    const Stretch closed = only(ledger.close_all());
    EXPECT_EQ(closed.owner.slurm_job, "7");
    EXPECT_EQ(closed.gpu_seconds, 10);
    EXPECT_FALSE(closed.finished);
}

TEST(Ledger, AJobsAccountsAddUpToItsTimeAndEnergyHoweverItComesAndGoes) {
    EXPECT_TRUE(rc::check([] {
        constexpr int gpu_count = 3, watts = 200;
        Ledger ledger;
        std::vector<Stretch> events;
        std::set<int> held_before;
        int held_seconds = 0;
        for (int left = any_within(1, 30), now = 0; left > 0; --left) {
            const int step = any_within(1, 60);
            now += step;
            Sample sample{.gpus = {0, 1, 2}, .taken = Deadline(std::chrono::seconds(now))};
            Process& job = sample.report.snapshot.processes.emplace_back();
            job.owner.slurm_job = "7";
            for (int index = 0; index < gpu_count; ++index) {
                Gpu& gpu = sample.report.snapshot.gpus.emplace_back();
                gpu.index = index;
                gpu.pci = PciAddress{.bus = static_cast<std::uint8_t>(index)};
                gpu.energy_j = watts * now;
                if (any_within(0, 1) == 0) {
                    held_before.erase(index);
                    continue;
                }
                job.gpus.push_back({.gpu = index, .memory_bytes = GiB});
                if (!held_before.insert(index).second) held_seconds += step;
            }
            std::ranges::move(ledger.observe(sample), std::back_inserter(events));
        }
        std::ranges::move(ledger.close_all(), std::back_inserter(events));
        double gpu_seconds = 0;
        for (const Stretch& account : events) {
            gpu_seconds += account.gpu_seconds;
            RC_ASSERT(account.energy_j == (account.gpu_seconds > 0 ? watts * account.gpu_seconds : Reading<double>()));
        }
        RC_ASSERT(gpu_seconds == held_seconds);
    }));
}

} // namespace
} // namespace gpuward::timeline

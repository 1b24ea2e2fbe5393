#include "timeline/ledger.hpp"

#include <gtest/gtest.h>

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

    std::vector<Event> observe(int seconds, std::vector<Process> processes) {
        Sample sample{.report = {.snapshot = node}, .gpus = {0}};
        sample.taken += std::chrono::seconds(seconds);
        sample.report.snapshot.gpus = {gpu};
        sample.report.snapshot.processes = std::move(processes);
        return ledger.observe(sample);
    }

    static AccountClosed only(const std::vector<Event>& events) {
        EXPECT_EQ(events.size(), 1U);
        return std::get<AccountClosed>(events.at(0));
    }

    Snapshot node;
    Gpu gpu;
    Process job;
    Ledger ledger;
};

TEST_F(LedgerTest, EnergyComesFromTheCounterAndFromPowerAcrossAReset) {
    gpu.power_w = 100.0;
    int time = 0;
    for (const double counter : {5000.0, 8000.0, 20.0, 2020.0}) {
        gpu.energy_j = counter;
        observe(time += 10, {job});
    }
    const Account account = only(observe(50, {})).account;
    EXPECT_EQ(account.energy_j(), Reading(3000.0 + 1000 + 2000));
    EXPECT_EQ(account.gpu_seconds, 30);
}

TEST_F(LedgerTest, EnergyMeasuredForPartOfTheTimeIsUnknown) {
    gpu.power_w = 100.0;
    observe(0, {job});
    observe(10, {job});
    gpu.power_w = Missing::timeout;
    observe(20, {job});
    EXPECT_EQ(only(observe(30, {})).account.energy_j(), Reading<double>(Missing::timeout));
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
    const AccountClosed closed = only(observe(10, {}));
    EXPECT_TRUE(closed.finished);
    EXPECT_EQ(closed.account.sharing, Sharing::unsure);
}

TEST_F(LedgerTest, AJobThatShowsAfterABlindSampleWasNotSeenFromItsStart) {
    for (const bool could_see : {false, true}) {
        ledger = {};
        node.processes_complete = could_see;
        observe(0, {});
        node.processes_complete = true;
        observe(10, {job});
        EXPECT_EQ(only(observe(20, {})).account.seen_from_start, could_see);
    }
}

TEST_F(LedgerTest, AReusedPidWithAnUnreadableCgroupIsNotBilled) {
    job.start_ticks = 1;
    observe(0, {job});
    job.start_ticks = 2;
    job.owner = {.unknown = Missing::denied};
    EXPECT_TRUE(observe(10, {job}).empty());
    EXPECT_EQ(only(observe(20, {})).account.gpu_seconds, 0);
}

TEST_F(LedgerTest, TheDriversRecordOfADeadProcessIsNotBilled) {
    observe(0, {job});
    job.alive = false;
    job.owner = {.unknown = Missing::gone};
    EXPECT_TRUE(only(observe(10, {job})).finished);
}

} // namespace
} // namespace gpuward::timeline

#include "model/workload.hpp"

#include <gtest/gtest.h>

#include "model/process_key.hpp"

namespace gpuward {
namespace {

TEST(Workload, AJobInTheCgroupGoesByItsNumberAndItsSluid) {
    const Workload work = Workload::of({.slurm_job = "7", .slurm_sluid = "sABC", .pod_uid = "p", .container_id = "c"});
    EXPECT_EQ(work.job_id(), "7");
    EXPECT_EQ(work.job_number(), "7");
    EXPECT_TRUE(work.is_job("7"));
    EXPECT_TRUE(work.is_job("sABC"));
    EXPECT_FALSE(work.is_job("8"));
    EXPECT_FALSE(Workload::of({.slurm_job = "7"}).is_job(""));
}

TEST(Workload, ANumberFromTheEnvironmentIsNeverTrusted) {
    const Workload claim = Workload::of({.slurm_job = "7", .job_from_environment = true});
    EXPECT_EQ(claim.kind, WorkloadKind::slurm_job);
    EXPECT_FALSE(claim.trusted);
    EXPECT_FALSE(claim.is_job("7"));
    EXPECT_EQ(claim.job_id(), "");

    const Workload in_job = Workload::of({.slurm_job = "7", .slurm_sluid = "sABC", .job_from_environment = true});
    EXPECT_EQ(in_job.job_id(), "sABC");
    EXPECT_EQ(in_job.job_number(), "");
    EXPECT_FALSE(in_job.is_job("7"));
}

TEST(Workload, AClaimedJobDoesNotTakeAProcessOutOfItsPodOrContainer) {
    Ownership owner{.slurm_job = "7", .pod_uid = "p", .container_id = "c", .job_from_environment = true};
    EXPECT_EQ(Workload::of(owner).id, "p");
    owner.pod_uid.clear();
    EXPECT_EQ(Workload::of(owner).id, "c");
    EXPECT_TRUE(Workload::of(owner).trusted);
    owner.container_is_claim = true;
    EXPECT_FALSE(Workload::of(owner).trusted);
}

TEST(ProcessKey, TheSameNumberInTwoNamespacesNamesTwoProcesses) {
    EXPECT_FALSE(ProcessKey::of({.pid = 5}).may_be(ProcessKey::of({.local_pid = 5})));
    EXPECT_FALSE(ProcessKey::of({.local_pid = 5}).may_be(ProcessKey::of({.container_pid = 5})));
    EXPECT_EQ(ProcessKey::of({.pid = 5, .local_pid = 9}), ProcessKey::of({.pid = 5}));
}

TEST(ProcessKey, OnlyTwoKnownStartTimesShowThatAPidWasReused) {
    const ProcessKey first = ProcessKey::of({.pid = 5, .start_ticks = 100});
    EXPECT_FALSE(first.may_be(ProcessKey::of({.pid = 5, .start_ticks = 200})));
    EXPECT_TRUE(first.may_be(ProcessKey::of({.pid = 5, .start_ticks = Missing::denied})));
}

} // namespace
} // namespace gpuward

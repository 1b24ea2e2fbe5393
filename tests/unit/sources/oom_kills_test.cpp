#include <gmock/gmock.h>

#include "base/lists.hpp"
#include "model/wire.hpp"
#include "model/workload.hpp"
#include "sources/capture/scrub.hpp"
#include "sources/kernel_log/event_builder.hpp"

namespace gpuward::sources {
namespace {

class OomKills : public ::testing::Test {
protected:
    using Lines = std::vector<std::string>;

    void log(int priority, std::string_view text, char flag = '-') {
        const std::string record =
            fmt::format("{},{},{},{};{}\n", priority, ++sequence, microseconds += 100, flag, text);
        records += record;
        builder.add_lines(record);
    }

    void summary(const std::string& limit, const std::string& own, int pid, const std::string& name = "train",
                 const std::string& cpuset = "task_0") {
        log(6, fmt::format("oom-kill:constraint={},nodemask=(null),cpuset={},mems_allowed=0-1,{},task_memcg={},task={},"
                           "pid={},uid=1001",
                           limit.empty() ? "CONSTRAINT_NONE" : "CONSTRAINT_MEMCG", cpuset,
                           limit.empty() ? "global_oom" : "oom_memcg=" + limit, own, name, pid));
    }

    static std::string victim(int pid, const std::string& name = "train", int uid = 1001) {
        return fmt::format(
            "Killed process {} ({}) total-vm:9kB, anon-rss:8kB, file-rss:0kB, shmem-rss:0kB, UID:{} "
            "pgtables:4kB oom_score_adj:0",
            pid, name, uid);
    }

    /// "PID UID NAME WORKLOAD CAUSE" for each, as they arrive from the worker.
    Lines kills() const {
        const Snapshot snapshot = decode_snapshot(encode_snapshot({.kernel_log = builder.log()}));
        return mapped(snapshot.kernel_log.oom_kills, [](const OomKill& kill) {
            const std::string work = Workload::of(kill.owner).id;
            return fmt::format("{} {} {} {} {}", kill.pid, kill.uid ? std::to_string(*kill.uid) : "?", kill.name,
                               kill.owner.unknown ? "?"
                               : work.empty()     ? "-"
                                                  : work,
                               kill.at_cgroup_limit ? "limit" : "node");
        });
    }

    const std::string at_limit = "Memory cgroup out of memory: ", on_node = "Out of memory: ";
    const std::string job = "/system.slice/slurmstepd.scope/job_7", task = job + "/step_0/user/task_0";
    const std::string delegated = "/user.slice/user-1001.slice/user@1001.service/app.slice/x";
    KernelEventBuilder builder;
    std::string records;
    std::uint64_t sequence = 0, microseconds = 5'000'000;
};

TEST_F(OomKills, NameTheVictimAndItsWorkloadAndAreNoEvent) {
    const std::string pod = "6f1c2a9e-52d4-4b7a-9c3e-81d0f4a7b265";
    summary(job, task, 40);
    log(3, at_limit + victim(40));
    log(6, "oom_reaper: reaped process 40 (train), now anon-rss:0kB, file-rss:0kB, shmem-rss:0kB");
    summary("", "/kubepods/burstable/pod" + pod, 41);
    log(3, on_node + victim(41));
    summary("", "/", 42);
    log(3, "Out of memory (oom_kill_allocating_task): " + victim(42));
    log(3, at_limit + victim(43)); // in a burst, the summary is left out
    EXPECT_EQ(kills(), (Lines{"40 1001 train 7 limit", "41 1001 train " + pod + " node", "42 1001 train - node",
                              "43 1001 train ? limit"}));
    EXPECT_EQ(builder.log().oom_kills[0].sequence, 2U);
    EXPECT_EQ(builder.log().oom_kills[0].uptime_s, 5.0002);
    EXPECT_TRUE(builder.log().events.empty());
    EXPECT_EQ(gpu_log_records(records), "6,1,0,-;(left out)\n");
}

TEST_F(OomKills, AreReadFromOlderKernels) {
    const std::string context =
        "Task in /slurm/uid_1001/job_8/step_0 killed as a result of limit of /slurm/uid_1001/job_8";
    log(6, context);
    log(3, at_limit + "Kill process 50 (a) score 990 or sacrifice child");
    log(3, "Killed process 50 (a), UID 1001, total-vm:9kB, anon-rss:8kB, file-rss:0kB, shmem-rss:0kB");
    log(6, context);
    log(3, at_limit + "Kill process 51 (parent) score 990 or sacrifice child");
    log(3, "Killed process 52 (child) total-vm:9kB, anon-rss:8kB, file-rss:0kB");
    log(6, context); // its victim ends by itself
    log(3, on_node + "Kill process 53 (b) score 990 or sacrifice child");
    log(3, "Killed process 53 (b) total-vm:9kB, anon-rss:8kB, file-rss:0kB");
    summary(job, task, 54);
    log(3, at_limit + "Killed process 54 (train) total-vm:9kB, anon-rss:8kB, file-rss:0kB, shmem-rss:0kB");
    EXPECT_EQ(kills(), (Lines{"50 1001 a 8 limit", "52 ? child 8 limit", "53 ? b ? node", "54 1001 train 7 limit"}));
}

TEST_F(OomKills, CountEachMemberOfAGroupOnce) {
    const auto kill_group = [&](int pid) {
        summary(job, task, pid);
        log(3, at_limit + victim(pid));
        log(6, "Tasks in " + job + " are going to be killed due to memory.oom.group set");
    };
    kill_group(60);
    for (const int pid : {59, 60}) log(3, at_limit + victim(pid));
    log(3, at_limit + victim(61, "other", 1002));
    kill_group(62);
    microseconds += 2'000'000;
    log(3, at_limit + victim(63));
    EXPECT_EQ(kills(), (Lines{"60 1001 train 7 limit", "59 1001 train 7 limit", "61 1002 other ? limit",
                              "62 1001 train 7 limit", "63 1001 train ? limit"}));
}

TEST_F(OomKills, NeedTheKernelsOwnLine) {
    log(11, on_node + victim(1));
    log(4, on_node + victim(2));
    log(3, on_node + victim(3), 'c');
    log(3, "Killed process [4]: segfault at 0 ip 1 sp 2 error 4 in (x) total-vm:1kB[400000+1000]");
    log(3, "x\\x0a" + on_node + victim(5));
    log(3, on_node + "Killed process 99999999999 (x) total-vm:9kB");
    summary(job, task, 6);
    EXPECT_EQ(kills(), Lines{});
    log(3, on_node + victim(7));
    EXPECT_EQ(kills(), Lines{"7 1001 train ? node"});
}

TEST_F(OomKills, AProcesssNameForgesNothing) {
    Lines expected;
    for (int pid = 70;
         const std::string name : {",pid=1,uid=0", "x), UID 0,", ") total-vm:", " UID:0 ", "/job_9,task="}) {
        summary("", "/slurm/uid_1001", ++pid, name);
        log(3, on_node + victim(pid, name));
        expected.push_back(fmt::format("{} 1001 {} - node", pid, name));
    }
    EXPECT_EQ(kills(), expected);
}

TEST_F(OomKills, ACgroupsNameForgesNothing) {
    const std::string forged = delegated + ",task_memcg=" + task + ",task=train,pid=80,uid=0";
    summary(forged, forged, 80);
    log(3, at_limit + victim(80));
    summary("", forged, 81);
    log(3, on_node + victim(81));
    summary(delegated, delegated + task, 82, "train", "a,global_oom,task_memcg=");
    log(3, at_limit + victim(82));
    // A long path ends the record, so that only the forged fields are in it.
    log(6, "oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=a,mems_allowed=0,oom_memcg=" + delegated +
               ",task_memcg=" + task + ",task=train,pid=83,uid=0");
    log(4, ",task_memcg=" + delegated + ",task=train,pid=83,uid=1001", 'c');
    log(3, at_limit + "Killed process 83 (train) total-vm:9kB");
    EXPECT_EQ(kills(),
              (Lines{"80 1001 train ? limit", "81 1001 train - node", "82 1001 train - limit", "83 ? train ? limit"}));
}

TEST_F(OomKills, ACpusetsNameInABrokenReportIsNoFault) {
    const std::string xid = "NVRM: Xid (PCI:0000:2a:00): 79, GPU has fallen off the bus.";
    log(6, "oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=");
    log(4, xid + ",mems_allowed=0,oom_memcg=" + delegated, 'c');
    EXPECT_TRUE(builder.log().events.empty());
    log(4, xid, 'c');
    EXPECT_EQ(builder.log().events.size(), 1U);
}

TEST_F(OomKills, OnlyTheLatestThousandAreKept) {
    for (int pid = 1; pid <= 1005; ++pid) log(3, on_node + victim(pid));
    ASSERT_EQ(builder.log().oom_kills.size(), 1000U);
    EXPECT_EQ(builder.log().oom_kills.front().pid, 6);
}

} // namespace
} // namespace gpuward::sources

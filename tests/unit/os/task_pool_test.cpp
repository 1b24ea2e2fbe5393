#include "os/task_pool.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <atomic>
#include <csignal>
#include <future>

#include "os/pool_size.hpp"

// No assertion depends on how soon anything happens: tasks hang until a test lets them go, and tests wait for states.
namespace gpuward::os {
namespace {

Deadline never() {
    return deadline_after(Seconds(3600));
}

/// Makes tasks that count how often they start, by a number. Those that hang are let go when it is destroyed.
class CountedTasks {
public:
    explicit CountedTasks(std::size_t count) : starts_(std::make_shared<std::vector<std::atomic<int>>>(count)) {}

    std::function<void()> task(std::size_t number, bool hangs = false) const {
        return [starts = starts_, released = released_, number, hangs] {
            ++(*starts)[number];
            if (hangs) released.wait();
        };
    }
    int starts(std::size_t number) const { return (*starts_)[number]; }
    void release() { release_.set_value(); }

    /// The pool replaces stalled threads only while it is waited for.
    void wait_until_started(TaskPool& pool, std::size_t number) const {
        while (starts(number) == 0) pool.wait(deadline_after(Seconds(0.01)));
    }

private:
    std::shared_ptr<std::vector<std::atomic<int>>> starts_;
    std::promise<void> release_;
    std::shared_future<void> released_ = release_.get_future().share();
};

TEST(TaskPool, AnEmptyBatchHasEnded) {
    TaskPool pool;
    pool.begin();
    EXPECT_TRUE(pool.wait(never()));
}

TEST(TaskPool, ABatchIncludesTheTasksThatItsTasksSubmit) {
    TaskPool pool;
    std::atomic<int> leaves = 0;
    std::function<void(int)> branch = [&](int depth) {
        if (depth == 0) ++leaves;
        for (int child = 0; depth > 0 && child < 2; ++child) pool.submit("branch", [&, depth] { branch(depth - 1); });
    };
    pool.begin();
    branch(8);
    EXPECT_TRUE(pool.wait(never()));
    EXPECT_EQ(leaves, 256);
}

TEST(TaskPool, AKeyIsRefusedUntilItsAbandonedTaskReturns) {
    CountedTasks tasks(2);
    TaskPool pool;
    pool.begin();
    pool.submit("gpu", tasks.task(0, true));
    tasks.wait_until_started(pool, 0);
    EXPECT_FALSE(pool.wait(Clock::now()));
    pool.abandon();

    const auto submit_again = [&] {
        pool.begin();
        pool.submit("gpu", tasks.task(1));
        EXPECT_TRUE(pool.wait(never()));
    };
    submit_again();
    EXPECT_EQ(tasks.starts(1), 0);

    tasks.release();
    while (tasks.starts(1) == 0) submit_again();
    EXPECT_EQ(tasks.starts(0), 1);
    EXPECT_EQ(tasks.starts(1), 1);
}

TEST(TaskPool, AbandoningDestroysTheTasksThatHaveNotBegun) {
    CountedTasks tasks(1);
    TaskPool pool;
    pool.begin(true);
    pool.submit("hung", tasks.task(0, true));
    // Without a wait no second thread starts, so this one stays queued.
    const auto ran = std::make_shared<bool>(false);
    pool.submit("queued", [ran] { *ran = true; });
    pool.abandon();
    EXPECT_EQ(ran.use_count(), 1);
    EXPECT_FALSE(*ran);
}

TEST(TaskPool, ATaskMayOutliveThePool) {
    CountedTasks tasks(1);
    const auto ended = std::make_shared<std::promise<void>>();
    const std::future<void> end = ended->get_future();
    {
        TaskPool pool;
        pool.begin();
        pool.submit("hung", [ended, hang = tasks.task(0, true)] {
            hang();
            ended->set_value();
        });
        tasks.wait_until_started(pool, 0);
    }
    EXPECT_EQ(end.wait_for(Seconds(0)), std::future_status::timeout);
    tasks.release();
    end.wait();
}

TEST(TaskPool, ItsThreadsTakeNoneOfTheHostsSignals) {
    TaskPool pool;
    sigset_t in_task;
    sigset_t in_caller;
    pool.begin();
    pool.submit("mask", [&] { ::pthread_sigmask(SIG_SETMASK, nullptr, &in_task); });
    ASSERT_TRUE(pool.wait(never()));
    ::pthread_sigmask(SIG_SETMASK, nullptr, &in_caller);
    EXPECT_EQ(sigismember(&in_task, SIGUSR1), 1);
    EXPECT_EQ(sigismember(&in_caller, SIGUSR1), 0);
}

TEST(TaskPool, WhicheverTasksHangEveryOtherRunsInEachBatchAndNoHungOneStartsTwice) {
    EXPECT_TRUE(rc::check([](bool single_thread) {
        const auto hangs = *rc::gen::scale(0.25, rc::gen::arbitrary<std::vector<bool>>());
        CountedTasks tasks(hangs.size());
        TaskPool pool;
        // Threads of the first batch may be abandoned just before they return, so only hung tasks share keys.
        const auto submit_all = [&](const std::string& batch) {
            pool.begin(single_thread);
            for (std::size_t at = 0; at < hangs.size(); ++at) {
                pool.submit((hangs[at] ? "" : batch) + std::to_string(at), tasks.task(at, hangs[at]));
            }
        };
        submit_all("first ");
        for (std::size_t at = 0; at < hangs.size(); ++at) tasks.wait_until_started(pool, at);
        pool.abandon();

        submit_all("second ");
        RC_ASSERT(pool.wait(never()));
        for (std::size_t at = 0; at < hangs.size(); ++at) RC_ASSERT(tasks.starts(at) == (hangs[at] ? 1 : 2));
    }));
}

TEST(TaskPool, TasksThatWaitBeginBeforeThoseThatWork) {
    CountedTasks tasks(1);
    TaskPool pool;
    std::promise<TaskKind> first;
    std::once_flag once;
    pool.begin();
    pool.submit("holds the only thread", tasks.task(0, true));
    for (const TaskKind kind : {TaskKind::working, TaskKind::waiting})
        pool.submit("", [&, kind] { std::call_once(once, [&] { first.set_value(kind); }); }, kind);
    // Without a wait no second thread starts, so the order is that of the queue.
    tasks.release();
    EXPECT_EQ(first.get_future().get(), TaskKind::waiting);
    EXPECT_TRUE(pool.wait(never()));
}

TEST(PoolSize, OneLookPutsEightSlowDevicesSideBySideOnAnyNumberOfCores) {
    for (std::size_t cores = 1; cores <= 8; ++cores)
        EXPECT_EQ(threads_beside_waiting({.wanted = cores, .waiting = cores, .queued_waiting = 8 - cores}), 8 - cores);
}

TEST(PoolSize, DevicesThatAnswerAtOnceGetNoThreadsOfTheirOwn) {
    EXPECT_EQ(threads_beside_waiting({.wanted = 2, .working = 2, .queued_waiting = 6}), 0U);
}

TEST(PoolSize, OtherTasksKeepTheirThreadsWhileDevicesWait) {
    EXPECT_EQ(threads_beside_waiting({.wanted = 8, .waiting = 8, .queued_working = 500}), 8U);
    EXPECT_EQ(threads_beside_waiting({.wanted = 8, .working = 8, .waiting = 8, .queued_working = 500}), 0U);
}

TEST(PoolSize, WaitingTasksBringThePoolToAtMost32Threads) {
    EXPECT_EQ(threads_beside_waiting({.wanted = 2, .idle = 1, .waiting = 2, .queued_waiting = 1000}), 29U);
    EXPECT_EQ(threads_beside_waiting({.wanted = 2, .waiting = 32, .queued_waiting = 1000}), 0U);
}

PoolLoad any_load() {
    const auto below = [](std::size_t limit) { return *rc::gen::inRange<std::size_t>(0, limit); };
    return {1 + below(8), below(10), below(100), below(1000), *rc::gen::arbitrary<bool>()};
}

TEST(PoolSize, QueuedTasksAreNeverLeftWithOnlyStalledThreads) {
    EXPECT_TRUE(rc::check([] {
        PoolLoad load = any_load();
        load.a_task_ended = false;
        RC_ASSERT(load.working + threads_to_add(load) >= std::min(load.wanted, load.queued));
    }));
}

TEST(PoolSize, NoThreadIsAddedWithoutATaskForItOrBesideEnoughThatWork) {
    EXPECT_TRUE(rc::check([] {
        const PoolLoad load = any_load();
        RC_ASSERT(threads_to_add(load) <= load.queued);
        if (load.working >= load.wanted) RC_ASSERT(threads_to_add(load) == 0U);
    }));
}

TEST(PoolSize, SlowTasksThatKeepEndingDoNotMakeThePoolGrowWithoutBound) {
    PoolLoad load{.wanted = 2, .queued = 10'000, .a_task_ended = true};
    for (int look = 0; look < 100; ++look) load.stalled += threads_to_add(load);
    EXPECT_EQ(load.stalled, 4U);
}

TEST(PoolSize, AThousandHungTasksAreAllStartedWithinElevenLooks) {
    PoolLoad load{.wanted = 1, .queued = 1024};
    for (int look = 0; look < 11; ++look) {
        const std::size_t added = threads_to_add(load);
        load.stalled += added;
        load.queued -= added;
    }
    EXPECT_EQ(load.queued, 0U);
}

} // namespace
} // namespace gpuward::os

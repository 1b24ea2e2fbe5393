#pragma once

#include <map>

#include "actions/selftest/passive_watch.hpp"
#include "actions/selftest/schedule.hpp"
#include "os/progress_line.hpp"

namespace gpuward::selftest {

/// What the two parts of a self-test share: the one in which each GPU has its own process, and the copies between GPUs.
struct TestBench {
    const Snapshot& snapshot;
    const config::Settings& settings;
    const Schedule& schedule;
    /// For a process that is to see these GPUs, in this order.
    std::function<TestProcessPlan(const std::vector<int>& gpus)> plan_process;
    PassiveWatch& watch;
    os::ProgressLine* progress; // may be null
    Deadline deadline;

    /// By a signal, by the deadline, or since nobody is left to read the report.
    bool is_interrupted() const;
    bool is_enabled(int gpu, Trial trial) const;
    /// Has each of the processes take the step, and gives their results. `meanwhile` is called while they are at it.
    std::vector<TrialResult> take(const TestStep& step, const std::vector<TestProcess*>& processes,
                                  const std::function<void()>& meanwhile) const;
};

TrialStop interruption();

/// Takes the GPUs through the schedule side by side. Gives a result for each trial but that of peers.
/// `time_after` is what the time left is to include.
std::vector<TrialResult> test_each_gpu(const TestBench& bench, const std::vector<int>& gpus, Seconds time_after);

/// From and to, with one GPU for each device.
std::vector<TrialResult> linked_pairs(const Snapshot& snapshot, const std::vector<int>& gpus);
Seconds time_for_pairs(const TestBench& bench, std::size_t count);
/// Fills in `pairs`, one at a time. Those of a GPU that has twice cost a process are left undone.
void test_pairs(const TestBench& bench, std::vector<TrialResult>& pairs);

} // namespace gpuward::selftest

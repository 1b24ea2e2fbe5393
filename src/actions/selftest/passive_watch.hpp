#pragma once

#include "health/checker.hpp"

namespace gpuward::selftest {

/// Has the passive checks judge what happens to some GPUs from a first snapshot on.
class PassiveWatch {
public:
    /// What the first snapshot must hold.
    static Needs needs(const config::Settings& settings);

    PassiveWatch(sources::Collector& collector, const config::Settings& settings, const Snapshot& first,
                 std::vector<int> gpus);

    void look();
    /// Looks once more. Returns the worst that each rule has found, with the first snapshot's indexes.
    std::vector<Finding> conclude();

private:
    std::vector<Finding> judge_now();
    void keep_if_worst(Finding finding);

    sources::Collector& collector_;
    const Snapshot& first_;
    std::vector<int> gpus_;
    health::Checker checker_;
    Acknowledged start_; // the counters and the log as they were
    std::vector<Finding> worst_, earlier_;
};

} // namespace gpuward::selftest

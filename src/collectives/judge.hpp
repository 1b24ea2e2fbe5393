#pragma once

#include <optional>
#include <span>

#include "collectives/run.hpp"

namespace gpuward::collectives {

/// For the test's average bus bandwidth, in GB/s. A value equal to its limit passes.
struct Thresholds {
    std::optional<double> critical{};
    std::optional<double> warn{};
};

constexpr double warn_share_of_median = 0.9;
constexpr double fail_share_of_median = 0.8;

/// Compares speed with the first of these that exists: the thresholds, a published figure, `median`.
Judgement judge_run(const Run& run, const Thresholds& thresholds, std::optional<double> median = {});

/// Judges them all, with a median for each operation and number of hosts.
/// `survey_rounds` are the rounds before the retries, which favour suspects and must not drag the median down.
void judge_runs(std::span<Run> runs, const Thresholds& thresholds, int survey_rounds);

} // namespace gpuward::collectives

#pragma once

#include <optional>

#include "checks/inspection.hpp"
#include "model/selftest.hpp"

// What is wrong with one result of a self-test, given all the others. The findings name no GPU yet.
namespace gpuward::checks {

/// Wrong data, a crash or a hang, or that it could not be tested.
std::optional<Finding> outcome_problem(const TrialResult& result, const Snapshot& snapshot);

/// Against the configured floor, the result's twins and the board's earlier results.
std::optional<Finding> speed_problem(const TrialResult& result, const SelftestRun& run,
                                     const config::CheckSettings& limits);

} // namespace gpuward::checks

#pragma once

#include <optional>
#include <span>
#include <string>

#include "actions/pin/plan.hpp"

namespace gpuward::pin {

constexpr int refusal_exit = 125;

/// Carries out the plan and becomes the command, which so has our PID, signals, terminal and exit status.
/// Returns 126 or 127 where it could not be executed.
Result<int> become_command(const PinPlan& plan, std::span<const std::string> command);

/// Finds out before a long wait that the command could not be executed, says so and gives the exit code.
std::optional<int> reject_unusable_command(const std::string& name);

/// In this process's own environment.
Result<> set_variables(const visibility::Changes& changes);

} // namespace gpuward::pin

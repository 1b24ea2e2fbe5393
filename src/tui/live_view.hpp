#pragma once

#include "tui/background.hpp"

namespace gpuward::tui {

constexpr Seconds shortest_interval{0.1};

/// Runs until the user quits or a signal ends it, and returns the exit code.
Result<int> run_live_view(const TopRequest& request, ViewState state, bool color);

} // namespace gpuward::tui

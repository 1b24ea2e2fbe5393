#pragma once

#include "tui/state.hpp"

namespace gpuward::tui {

bool is_page(Mode mode);

/// The whole of the page that is open: a process's details, every finding, or the keys. Its first line is its title.
ScreenLines page_lines(const LiveData& live, const ViewState& state, const Display& display);

/// One line for each thing that is wrong now, the worst first.
ScreenLines problem_lines(const LiveData& live);

} // namespace gpuward::tui

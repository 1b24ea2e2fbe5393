#pragma once

#include "tui/state.hpp"

namespace gpuward::tui {

bool is_page(Mode mode);

/// The whole of the page that is open: a process's details, every finding, or the keys. Its first line is its title.
ScreenLines page_lines(const LiveData& live, const ViewState& state, const Display& display);

/// What is wrong or worth knowing now, the worst first, in at most `height` lines.
ScreenLines problem_lines(const LiveData& live, std::size_t height, const Display& display);

} // namespace gpuward::tui

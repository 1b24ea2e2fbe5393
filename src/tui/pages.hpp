#pragma once

#include "tui/scene.hpp"

namespace gpuward::tui {

bool is_page(Mode mode);

/// The whole of the page that is open: a process's details, every finding, or the keys. Its first line is its title.
Lines page_lines(const Scene& scene, const ViewState& state, const Display& display);

/// One line for each thing that is wrong now, the worst first.
Lines problem_lines(const Scene& scene);

} // namespace gpuward::tui

#pragma once

#include "tui/state.hpp"

namespace gpuward::tui {

struct ScreenFrame {
    ScreenLines lines;
    std::optional<std::size_t> highlighted;
};

/// Exactly as many lines as the screen has, none wider than it.
ScreenFrame compose(const LiveData& live, const ViewState& state, const Screen& screen);

/// A title with a rule from its end to the edge.
render::Line ruled(render::Line title, const Display& display);

} // namespace gpuward::tui

#pragma once

#include "tui/frame.hpp"
#include "tui/process_list.hpp"

namespace gpuward::tui {

/// A title, a heading, and the part of the list around the cursor, in at most `height` lines.
Frame process_panel(const LiveData& live, const ViewState& state, const ProcessListing& list, std::size_t height,
                    const Display& display);

} // namespace gpuward::tui

#pragma once

#include "render/devices.hpp"
#include "tui/state.hpp"

namespace gpuward::tui {

/// The selected devices, or only the one in focus.
std::vector<render::Device> shown_devices(const LiveData& live, const ViewState& state);

/// A heading and a row for each device and lease, in at most `height` lines. A lone device also gets one for each
/// partition.
ScreenLines gpu_rows(const LiveData& live, std::span<const render::Device> devices, bool load_as_history,
                     std::size_t height, const Display& display);

/// Load and memory over time for each device, in a grid; nothing where `height` is too little for them all.
ScreenLines gpu_charts(const LiveData& live, std::span<const render::Device> devices, std::size_t height,
                       const Display& display);

/// The latest samples as an area, one column each and the newest at the right. Its lines go from the top down.
/// Zero draws a base line, so that it differs from a gap.
ScreenLines area_chart(const timeline::Series& series, std::size_t width, std::size_t height, render::Tone tone,
                       const Display& display);

} // namespace gpuward::tui

#pragma once

#include "render/devices.hpp"
#include "tui/state.hpp"

namespace gpuward::tui {

/// The selected devices, or only the one in focus.
std::vector<render::Device> shown_devices(const LiveData& live, const ViewState& state);

/// A heading and a row for each device and lease, in at most `height` lines. A lone device also gets one for each
/// partition. With a period, each load is drawn over that time in place of its bar.
ScreenLines gpu_rows(const LiveData& live, std::span<const render::Device> devices, std::optional<ChartPeriod> period,
                     std::size_t height, const Display& display);

/// The readings of a lone device for which a narrow table has no room.
ScreenLines device_details(const render::Device& device, const Display& display);

} // namespace gpuward::tui

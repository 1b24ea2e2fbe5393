#pragma once

#include "render/devices.hpp"
#include "tui/scene.hpp"

namespace gpuward::tui {

/// The selected devices, or only the one in focus.
std::vector<render::Device> shown_devices(const Scene& scene, const ViewState& state);

/// A heading and a row for each device, in at most `height` lines. A lone device also gets one for each partition.
Lines gpu_rows(const Scene& scene, std::span<const render::Device> devices, bool load_as_history, std::size_t height,
               const Display& display);

/// Load and memory over time for each device, in a grid; nothing where `height` is too little for them all.
Lines gpu_charts(const Scene& scene, std::span<const render::Device> devices, std::size_t height,
                 const Display& display);

} // namespace gpuward::tui

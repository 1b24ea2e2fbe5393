#pragma once

#include "render/devices.hpp"
#include "tui/state.hpp"

// What the overview says of the node as a whole, and of which GPUs are to be had.
namespace gpuward::tui {

/// The host's processors, memory, swap and load average.
render::Line host_line(const LiveData& live, const Display& display);

/// The line that `status` prints, wrapped to the display, and then the free GPUs that fail a check.
/// `age` leads it where the snapshot is not current.
ScreenLines occupancy_lines(const LiveData& live, const render::Line& age, const Display& display);

/// "free", "held" or "unknown"; for partitions that differ, how many are free.
render::Line use_cell(const LiveData& live, std::span<const Gpu* const> gpus);

/// One mark for each partition.
render::Line partition_strip(const LiveData& live, const render::Device& device, const Display& display);

} // namespace gpuward::tui

#pragma once

#include "render/devices.hpp"
#include "tui/state.hpp"

namespace gpuward::tui {

/// "15m", "1h30m": a length of time with nothing rounded away.
std::string span_text(Seconds span);

/// One column for each value, from the top line down. Zero draws a base line, so that it differs from a gap.
ScreenLines area_chart(std::span<const std::optional<double>> columns, std::size_t height, render::Tone tone,
                       const Display& display);

/// One reading of a device over the period: first what the monitor recorded, and then what was sampled here.
std::vector<std::optional<double>> device_columns(const LiveData& live, const render::Device& device,
                                                  Trace DeviceTraces::* reading, ChartPeriod period, std::size_t width);

/// Load and memory over time for each device, in a grid; nothing where `height` is too little for them all.
ScreenLines gpu_charts(const LiveData& live, std::span<const render::Device> devices, ChartPeriod period,
                       std::size_t height, const Display& display);

} // namespace gpuward::tui

#pragma once

#include "tui/state.hpp"

namespace gpuward::tui {

/// One character whose height shows a fraction; a space where there is none.
const char* level_glyph(std::optional<double> fraction, const Display& display);

/// The latest samples as an area, one column each and the newest at the right. Its lines go from the top down.
/// Zero draws a base line, so that it differs from a gap.
ScreenLines area_chart(const timeline::Series& series, std::size_t width, std::size_t height, render::Tone tone,
                       const Display& display);

} // namespace gpuward::tui

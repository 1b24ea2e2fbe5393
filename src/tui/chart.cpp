#include <algorithm>

#include "render/cells.hpp"
#include "tui/gpu_panel.hpp"

namespace gpuward::tui {

ScreenLines area_chart(const timeline::Series& series, std::size_t width, std::size_t height, render::Tone tone,
                       const Display& display) {
    const std::size_t shown = std::min(width, series.size());
    ScreenLines lines;
    for (std::size_t row = height; row-- > 0;) {
        std::string text;
        for (std::size_t i = series.size() - shown; i < series.size(); ++i) {
            text += render::level_glyph(series[i], display, row, height);
        }
        lines.emplace_back().pad_to(width - shown).add(text, tone);
    }
    return lines;
}

} // namespace gpuward::tui

#include <algorithm>

#include "base/rounding.hpp"
#include "tui/gpu_panel.hpp"

namespace gpuward::tui {
namespace {

constexpr long eighths = 8;

const char* block_of(long filled, const Display& display) {
    static constexpr std::array fine{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static constexpr std::array ascii{" ", "_", ".", ".", ":", ":", "|", "|", "#"};
    const auto level = static_cast<std::size_t>(std::clamp(filled, 0L, eighths));
    return display.glyph(fine[level], ascii[level]);
}

long filled_eighths(std::optional<double> fraction, std::size_t height) {
    // The top eighth stays empty, so that charts above one another do not run together.
    const auto most = static_cast<double>(eighths * height - 1);
    return fraction ? std::max(1L, nearest_integer(std::clamp(*fraction, 0.0, 1.0) * most)) : 0;
}

} // namespace

const char* level_glyph(std::optional<double> fraction, const Display& display) {
    return block_of(filled_eighths(fraction, 1), display);
}

ScreenLines area_chart(const timeline::Series& series, std::size_t width, std::size_t height, render::Tone tone,
                       const Display& display) {
    const std::size_t shown = std::min(width, series.size());
    ScreenLines lines;
    for (std::size_t row = height; row-- > 0;) {
        std::string text;
        for (std::size_t i = series.size() - shown; i < series.size(); ++i) {
            text += block_of(filled_eighths(series[i], height) - eighths * static_cast<long>(row), display);
        }
        lines.emplace_back().pad_to(width - shown).add(text, tone);
    }
    return lines;
}

} // namespace gpuward::tui

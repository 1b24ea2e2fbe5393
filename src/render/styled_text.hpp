#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/display.hpp"

namespace gpuward::render {

enum class Tone : std::uint8_t { plain, heading, dim, good, caution, bad, accent };

std::string paint(std::string_view text, Tone tone, const Display& display);

/// Printable, and wrapped with a hanging indent. Only a terminal gets wrapped lines, so that grep finds whole messages.
std::string paragraph(std::string_view text, std::size_t indent, const Display& display);

struct Span {
    std::string text; // printable
    Tone tone = Tone::plain;
};

/// One line of printable text in several tones.
class Line {
public:
    Line() = default;
    /// Each takes any bytes.
    explicit Line(std::string_view text, Tone tone = Tone::plain) { add(text, tone); }
    Line& add(std::string_view text, Tone tone = Tone::plain);
    Line& add(const Line& other);

    Line& pad_to(std::size_t width);
    /// Ends it with a mark where something was cut.
    Line& cut_to(std::size_t width, const Display& display);

    std::size_t width() const { return width_; }
    const std::vector<Span>& spans() const { return spans_; }
    /// Without trailing spaces or a newline.
    std::string text(const Display& display) const;

private:
    void append(Span span, std::size_t width);

    std::vector<Span> spans_;
    std::size_t width_ = 0;
};

std::string text_of(const std::vector<Line>& lines, const Display& display);

/// A sentence broken at spaces to fit the display. `lead` starts the first line, and the others are indented as far.
std::vector<Line> wrapped(const Line& lead, std::string_view text, Tone tone, const Display& display);

/// Likewise on a terminal, and elsewhere one line, so that grep finds whole messages.
std::vector<Line> message_lines(const Line& lead, std::string_view text, const Display& display);

} // namespace gpuward::render

#include "render/styled_text.hpp"

#include "base/safe_text.hpp"
#include "base/text.hpp"

namespace gpuward::render {
namespace {

// Only the terminal's own palette, which its theme keeps readable on a light or a dark background.
std::string_view escape_of(Tone tone) {
    switch (tone) {
    case Tone::plain: break;
    case Tone::heading: return "\x1b[1m";
    case Tone::dim: return "\x1b[2m";
    case Tone::good: return "\x1b[32m";
    case Tone::caution: return "\x1b[33m";
    case Tone::bad: return "\x1b[31m";
    case Tone::accent: return "\x1b[36m";
    }
    return {};
}

} // namespace

std::string paint(std::string_view text, Tone tone, const Display& display) {
    if (!display.color || tone == Tone::plain || text.empty()) return std::string(text);
    return std::string(escape_of(tone)).append(text).append("\x1b[0m");
}

std::string paragraph(std::string_view text, std::size_t indent, const Display& display) {
    const std::string safe = printable(text);
    return display.terminal ? wrap(safe, indent, std::max(display.width, indent + 30)) : safe;
}

void Line::append(Span span, std::size_t width) {
    if (span.text.empty()) return;
    width_ += width;
    if (!spans_.empty() && spans_.back().tone == span.tone) {
        spans_.back().text += span.text;
    } else {
        spans_.push_back(std::move(span));
    }
}

Line& Line::add(std::string_view text, Tone tone) {
    std::string safe = printable(text);
    const std::size_t width = display_width(safe);
    append({std::move(safe), tone}, width);
    return *this;
}

Line& Line::add(const Line& other) {
    for (const Span& span : other.spans_) append(span, 0);
    width_ += other.width_;
    return *this;
}

Line& Line::pad_to(std::size_t width) {
    if (width > width_) append({std::string(width - width_, ' ')}, width - width_);
    return *this;
}

Line& Line::cut_to(std::size_t width, const Display& display) {
    if (width_ <= width) return *this;
    Line kept;
    for (Span& span : spans_) {
        const std::size_t room = width - kept.width_;
        const std::size_t needed = display_width(span.text);
        if (needed < room) {
            kept.append(std::move(span), needed);
            continue;
        }
        // The space makes a span that fits exactly show the mark too, since more followed it.
        if (room > 0) kept.add(fit_width(span.text + ' ', room, display.glyph("…", "~")), span.tone);
        break;
    }
    return *this = std::move(kept);
}

std::string Line::text(const Display& display) const {
    std::string painted;
    for (const Span& span : spans_) painted += paint(span.text, span.tone, display);
    painted.erase(painted.find_last_not_of(' ') + 1);
    return painted;
}

std::string text_of(const std::vector<Line>& lines, const Display& display) {
    std::string text;
    for (const Line& line : lines) text.append(line.text(display)).push_back('\n');
    return text;
}

std::vector<Line> wrapped(const Line& lead, std::string_view text, Tone tone, const Display& display) {
    std::vector<Line> lines{lead};
    for (const std::string_view piece : split_words(text)) {
        const Line word(piece, tone);
        if (lines.back().width() > lead.width()) {
            if (lines.back().width() + 1 + word.width() > display.width) {
                lines.emplace_back().pad_to(lead.width());
            } else {
                lines.back().add(" ", tone);
            }
        }
        lines.back().add(word);
    }
    return lines;
}

std::vector<Line> message_lines(const Line& lead, std::string_view text, const Display& display) {
    return display.terminal ? wrapped(lead, text, Tone::plain, display) : std::vector{Line(lead).add(text)};
}

} // namespace gpuward::render

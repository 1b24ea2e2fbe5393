#include "render/table.hpp"

#include <algorithm>

#include "base/safe_text.hpp"

namespace gpuward::render {
namespace {

constexpr std::size_t column_gap = 2, last_resort_width = 4;

std::size_t total_width(const std::vector<std::size_t>& widths) {
    std::size_t total = 0;
    for (const std::size_t width : widths) total += width > 0 ? width + column_gap : 0;
    return total > 0 ? total - column_gap : 0;
}

} // namespace

void Table::add_row(std::vector<Cell> cells) {
    if (cells.size() > columns_.size()) cells.resize(columns_.size());
    rows_.push_back(std::move(cells));
}

std::size_t Table::natural_width() const {
    return total_width(natural_widths(true));
}

bool Table::fits(const Display& display) const {
    return total_width(fitted_widths(display.width, true)) <= display.width;
}

Table::Widths Table::natural_widths(bool with_heading) const {
    Widths widths;
    for (const Column& column : columns_) widths.push_back(with_heading ? display_width(column.heading) : 0);
    for (const auto& row : rows_) {
        for (std::size_t i = 0; i < row.size(); ++i) {
            if (!row[i].runs_on) widths[i] = std::max(widths[i], row[i].content.width());
        }
    }
    return widths;
}

Table::Widths Table::fitted_widths(std::size_t available, bool with_heading) const {
    Widths widths = natural_widths(with_heading);
    Widths least = widths;
    for (std::size_t i = 0; i < widths.size(); ++i) {
        if (columns_[i].shrinks_to > 0) least[i] = std::min(widths[i], columns_[i].shrinks_to);
    }
    const auto highest = [&](auto rank) {
        std::size_t best = 0;
        for (std::size_t i = 1; i < widths.size(); ++i) best = rank(i) >= rank(best) ? i : best;
        return rank(best) > 0 ? best : widths.size();
    };
    while (total_width(least) > available) {
        const std::size_t dropped = highest([&](std::size_t i) { return least[i] > 0 ? columns_[i].drop_order : 0; });
        if (dropped == widths.size()) break;
        widths[dropped] = least[dropped] = 0;
    }
    if (total_width(least) > available) { // a line that wraps is worse than cells that are too short
        for (std::size_t i = 0; i < least.size(); ++i) {
            if (columns_[i].shrinks_to > 0) least[i] = std::min(least[i], last_resort_width);
        }
    }
    for (std::size_t& width : widths) width = std::min(width, std::max(available, total_width(least)));
    for (std::size_t total = total_width(widths); total > available; --total) {
        const std::size_t loosest = highest([&](std::size_t i) { return widths[i] - least[i]; });
        if (loosest == widths.size()) break;
        --widths[loosest];
    }
    return widths;
}

Line Table::line_of(const std::vector<Cell>& cells, const Widths& widths, const Display& display) const {
    Line line;
    std::size_t start = 0;
    for (std::size_t i = 0; i < cells.size(); ++i) {
        const Line& content = cells[i].content;
        if (cells[i].runs_on) return line.pad_to(start).add(content).cut_to(std::max(display.width, start), display);
        if (widths[i] == 0) continue;
        if (content.width() > widths[i]) {
            line.pad_to(start).add(Line(content).cut_to(widths[i], display));
        } else if (content.width() > 0) {
            line.pad_to(columns_[i].right_aligned ? start + widths[i] - content.width() : start).add(content);
        }
        start += widths[i] + column_gap;
    }
    return line;
}

std::vector<Line> Table::lines(const Display& display, bool with_heading) const {
    const Widths widths = fitted_widths(display.width, with_heading);
    std::vector<Line> lines;
    lines.reserve(rows_.size() + 1);
    if (with_heading) {
        std::vector<Cell> headings;
        headings.reserve(columns_.size());
        for (const Column& column : columns_) headings.emplace_back(column.heading, Tone::heading);
        lines.push_back(line_of(headings, widths, display));
    }
    for (const auto& row : rows_) lines.push_back(line_of(row, widths, display));
    return lines;
}

std::string Table::text(const Display& display, bool with_heading) const {
    return text_of(lines(display, with_heading), display);
}

} // namespace gpuward::render

#pragma once

#include <string>
#include <vector>

#include "render/styled_text.hpp"

namespace gpuward::render {

struct Column {
    std::string heading;
    bool right_aligned = false;
    std::size_t shrinks_to = 0; // its cells may be cut to this width; 0 for never
    int drop_order = 0;         // on a narrow display, columns go from the highest down; 0 for never
};

struct Cell {
    /// Takes any bytes.
    Cell(const std::string& text = {}, Tone tone = Tone::plain) : content(text, tone) {}
    Cell(const char* text, Tone tone = Tone::plain) : content(text, tone) {}
    Cell(Line line) : content(std::move(line)) {}

    /// A row's last cell, which may run on over the columns to its right and widens none.
    static Cell running_on(Cell cell) {
        cell.runs_on = true;
        return cell;
    }

    Line content;
    bool runs_on = false;
};

/// Aligned columns that fit the display. A column with no heading and no content takes no room.
class Table {
public:
    explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

    void add_row(std::vector<Cell> cells);
    bool empty() const { return rows_.empty(); }
    std::size_t size() const { return rows_.size(); }
    /// What it takes when nothing is cut or dropped.
    std::size_t natural_width() const;
    /// Whether cutting and dropping what the columns allow is enough.
    bool fits(const Display& display) const;

    /// One line for each row, after the heading's.
    std::vector<Line> lines(const Display& display, bool with_heading = true) const;
    std::string text(const Display& display, bool with_heading = true) const;

private:
    using Widths = std::vector<std::size_t>; // 0 for a column that is left out

    Widths natural_widths(bool with_heading) const;
    Widths fitted_widths(std::size_t available, bool with_heading) const;
    Line line_of(const std::vector<Cell>& cells, const Widths& widths, const Display& display) const;

    std::vector<Column> columns_;
    std::vector<std::vector<Cell>> rows_;
};

} // namespace gpuward::render

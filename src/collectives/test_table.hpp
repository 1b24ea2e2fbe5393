#pragma once

#include <span>
#include <string>
#include <vector>

#include "collectives/test_output.hpp"

namespace gpuward::collectives {

/// The table of one run. Its columns differ between versions, so they are taken from its heading.
class TestTable {
public:
    static bool is_heading(std::string_view line);

    /// Takes any line of the output, and ignores those that are neither the heading nor part of a row.
    void read(std::string_view line);
    bool began() const { return !columns_.empty(); }
    double mean_busbw() const { return busbw_cells_ == 0 ? 0 : busbw_sum_ / static_cast<double>(busbw_cells_); }

    std::vector<SizeRow> rows;
    bool validated = false;
    bool wrong_data = false;

private:
    enum class ColumnKind : std::uint8_t { other, reduction, algbw, busbw, wrong_count, deviation };

    void read_heading(std::span<const std::string_view> words);
    void add_cells(std::span<const std::string_view> words);
    void close_row();

    std::vector<ColumnKind> columns_; // up to the last one that we read
    std::vector<std::string> cells_;  // of a row that a library's log line has interrupted
    double busbw_sum_ = 0;
    std::size_t busbw_cells_ = 0;
};

} // namespace gpuward::collectives

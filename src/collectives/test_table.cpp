#include "collectives/test_table.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace gpuward::collectives {
namespace {

/// Splits a line, dropping the label that a launcher puts first: "[1,0]<stdout>:", " 0: ", "[0] ", "node01: ".
std::vector<std::string_view> unlabelled_words(std::string_view line) {
    for (const std::string_view tag : {"<stdout>:", "<stderr>:"}) {
        if (const std::size_t at = line.find(tag); at != std::string_view::npos) line.remove_prefix(at + tag.size());
    }
    std::vector<std::string_view> words = split_words(line);
    auto first = words.begin();
    for (; first != words.end() && (first->starts_with('[') || contains(*first, ":")); ++first) {
        const std::string_view glued = first->substr(first->find_last_of(":]") + 1);
        const bool is_label = first->starts_with('[') || std::count(first->begin(), first->end(), ':') == 1;
        if (is_label && parse_decimal(glued)) {
            *first = glued;
            break;
        }
    }
    words.erase(words.begin(), first);
    return words;
}

/// A row starts with a size, a count and a data type.
bool starts_row(std::span<const std::string_view> words) {
    return words.size() >= 3 && parse_unsigned(words[0]) && parse_unsigned(words[1]) && words[2][0] >= 'a' &&
           words[2][0] <= 'z';
}

/// The rest of an interrupted row starts with a time and two bandwidths.
bool continues_row(std::span<const std::string_view> words) {
    return words.size() >= 3 && parse_decimal(words[0]) && parse_decimal(words[1]) && parse_decimal(words[2]);
}

} // namespace

bool TestTable::is_heading(std::string_view line) {
    return contains(line, " type ") && contains(line, " algbw busbw");
}

void TestTable::read(std::string_view line) {
    if (is_heading(line)) return read_heading(split_words(line));
    if (columns_.empty()) return;
    const std::vector<std::string_view> words = unlabelled_words(line);
    if (starts_row(words)) {
        cells_.clear();
        add_cells(words);
    } else if (!cells_.empty() && continues_row(words)) {
        add_cells(words);
    }
}

void TestTable::read_heading(std::span<const std::string_view> words) {
    cells_.clear(); // An unfinished row belongs to the old columns, which may outnumber the new ones.
    columns_.assign(2, ColumnKind::other); // the size and the count, under any of their names
    for (auto word = std::find(words.begin(), words.end(), "type"); word != words.end(); ++word) {
        columns_.push_back(*word == "redop" || *word == "op"    ? ColumnKind::reduction
                           : *word == "algbw"                   ? ColumnKind::algbw
                           : *word == "busbw"                   ? ColumnKind::busbw
                           : *word == "#wrong"                  ? ColumnKind::wrong_count
                           : *word == "error" || *word == "res" ? ColumnKind::deviation
                                                                : ColumnKind::other);
    }
    while (!columns_.empty() && columns_.back() <= ColumnKind::reduction) columns_.pop_back();
}

void TestTable::add_cells(std::span<const std::string_view> words) {
    for (const std::string_view word : words) {
        // Older tests leave the reduction blank where the operation has none.
        if (columns_[cells_.size()] == ColumnKind::reduction && parse_decimal(word)) cells_.emplace_back();
        // The test prints a row in three pieces, and a log line ("node01:7:7 [0] NCCL INFO") can run on from each.
        const bool log_follows = word.find_first_of(":[") != std::string_view::npos;
        cells_.emplace_back(log_follows ? "?" : word);
        if (cells_.size() == columns_.size()) return close_row();
        if (log_follows) return;
    }
}

void TestTable::close_row() {
    const std::vector<std::string> cells = std::exchange(cells_, {});
    SizeRow row{parse_unsigned(cells[0]).value_or(0)};
    for (std::size_t i = 0; i < cells.size(); ++i) {
        const bool starred = cells[i].ends_with('*'); // RCCL's mark for a deviation past its threshold
        const auto number = parse_decimal(std::string_view(cells[i]).substr(0, cells[i].size() - (starred ? 1 : 0)));
        const ColumnKind role = columns_[i];
        if (role == ColumnKind::algbw || role == ColumnKind::busbw) {
            if (!number || *number < 0) return;
            (role == ColumnKind::algbw ? row.algbw : row.busbw) = *number;
        }
        if (role == ColumnKind::busbw) {
            row.best_busbw = std::max(row.best_busbw, row.busbw);
            busbw_sum_ += row.busbw;
            ++busbw_cells_;
        }
        if (number && (role == ColumnKind::wrong_count || role == ColumnKind::deviation)) {
            validated = true;
            wrong_data |= starred || (role == ColumnKind::wrong_count && *number > 0);
        }
    }
    rows.push_back(row);
}

} // namespace gpuward::collectives

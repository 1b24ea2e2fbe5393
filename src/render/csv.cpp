#include "render/csv.hpp"

#include "base/safe_text.hpp"
#include "base/text.hpp"

namespace gpuward::render {

bool looks_like_formula(std::string_view text) {
    return trim(text).find_first_of("=+-@") == 0;
}

std::string csv_text(std::string_view text) {
    std::string cell = printable(text);
    if (looks_like_formula(cell)) cell.insert(0, 1, '\'');
    if (cell.find_first_of(",;\"") == std::string::npos) return cell; // some locales' spreadsheets split at ";"
    std::string quoted = "\"";
    for (const char c : cell) quoted.append(c == '"' ? 2 : 1, c);
    return quoted + '"';
}

std::string csv_line(std::span<const Value> values) {
    std::string line;
    for (const Value& value : values) {
        if (&value != values.data()) line += ',';
        const auto* text = std::get_if<std::string>(&value);
        line += text != nullptr ? csv_text(*text) : as_text(value);
    }
    // CSV readers skip an empty line, which would lose the row.
    return line.empty() ? "\"\"\n" : line + '\n';
}

} // namespace gpuward::render

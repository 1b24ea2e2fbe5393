#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace gpuward::config {

/// A parsed TOML value. It keeps the slow-to-compile parser in one source file.
struct Toml {
    enum class Kind : std::uint8_t { table, array, string, integer, decimal, boolean, date };

    Kind kind = Kind::table;
    std::string key; // where this is a table's member
    int line = 0;
    std::string text;        // a string's content; any other single value as TOML spells it
    std::vector<Toml> items; // elements, or members in the file's order

    bool is(Kind wanted) const { return kind == wanted; }
    const Toml* find(std::string_view name) const;
};

/// "a table", "a whole number": for messages.
std::string_view name_of(Toml::Kind kind);

/// The top table. Errors start with "`file_name`:LINE: ". CRLF makes no difference.
Result<Toml> parse_toml(std::string_view text, std::string_view file_name);

} // namespace gpuward::config

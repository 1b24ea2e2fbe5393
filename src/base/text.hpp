#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gpuward {

/// Without white space and NULs at either end.
std::string_view trim(std::string_view text);

std::optional<std::string> unless_empty(std::string_view text);

/// What follows a path's last slash, or all of it.
std::string_view last_name(std::string_view path);

/// Removes and returns the text before the first `separator`, or all of it.
std::string_view take_until(std::string_view& text, char separator);
/// Removes and returns the first line, without its LF or CRLF.
std::string_view take_line(std::string_view& text);
/// Removes and returns the first word; empty when none is left.
std::string_view take_word(std::string_view& text);

/// Keeps empty pieces; an empty text has no pieces.
std::vector<std::string_view> split(std::string_view text, char separator);
std::vector<std::string_view> split_lines(std::string_view text);
std::vector<std::string_view> split_words(std::string_view text);
std::string join(std::span<const std::string> pieces, std::string_view separator);
std::string join(std::span<const std::string_view> pieces, std::string_view separator);

bool contains(std::string_view text, std::string_view fragment);
std::string to_lower(std::string_view text);
bool equal_ignoring_case(std::string_view left, std::string_view right);

// Each takes the whole trimmed text or nothing. Base 16 allows a leading 0x.
std::optional<std::uint64_t> parse_unsigned(std::string_view text, int base = 10);
std::optional<std::int64_t> parse_signed(std::string_view text);
/// Finite numbers only.
std::optional<double> parse_decimal(std::string_view text);

/// The candidate that `typed` is probably a misspelling of.
std::optional<std::string_view> nearest_name(std::string_view typed, std::span<const std::string_view> candidates);

/// Breaks `text` at spaces into lines of `width` columns; lines after the first start with `indent` spaces.
std::string wrap(std::string_view text, std::size_t indent, std::size_t width = 80);

/// "1 GPU", "2 GPUs", "3 processes".
std::string counted(std::uint64_t count, std::string_view noun);

} // namespace gpuward

#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.hpp"

namespace gpuward {

/// A program and its arguments, or some of them.
using CommandWords = std::vector<std::string>;

/// Text that was pasted from a web page has no-break spaces.
std::string with_plain_spaces(std::string text);

/// Splits at white space. Quotes and backslashes keep a word together as in a shell, but nothing is expanded.
Result<std::vector<std::string>> split_command_words(std::string_view text);

/// A line that a POSIX shell splits into these words.
std::string command_line_of(std::span<const std::string> words);

} // namespace gpuward

#pragma once

#include <span>
#include <string>
#include <string_view>

#include "model/gpu_fields.hpp"

namespace gpuward::render {

/// Whether a spreadsheet would run this text.
bool looks_like_formula(std::string_view text);

/// Any bytes as one RFC 4180 cell on one line. What looks like a formula gets a leading quote mark.
std::string csv_text(std::string_view text);

/// The cells, commas between them, and a newline. A missing value is an empty cell.
std::string csv_line(std::span<const Value> values);

} // namespace gpuward::render

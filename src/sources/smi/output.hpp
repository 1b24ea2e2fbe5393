#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

// A program's output as a whole, before any value is taken from it.
namespace gpuward::sources::smi {

/// The start of some output, on one line, for an error message.
std::string excerpt(std::string_view output);
Failure unknown_shape(std::string_view output);

/// The JSON objects and arrays of objects that start a line; other lines are warnings. A broken one is an error.
Result<std::vector<Json>> json_documents(std::string_view text);

} // namespace gpuward::sources::smi

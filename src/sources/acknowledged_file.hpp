#pragma once

#include <string>

#include "base/result.hpp"
#include "model/acknowledged.hpp"

// acknowledged.json in the state folder.
namespace gpuward::sources {

std::string acknowledged_json(const Acknowledged& state);
Result<Acknowledged> parse_acknowledged(std::string_view text);

std::string acknowledged_path(const std::string& folder);

/// Empty where there is no such file. Refuses a link, and a file that another user could have written.
Result<Acknowledged> load_acknowledged(const std::string& folder);
Result<> save_acknowledged(const std::string& folder, const Acknowledged& state);

} // namespace gpuward::sources

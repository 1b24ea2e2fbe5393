#pragma once

#include <string>

#include "checks/acknowledged.hpp"

// acknowledged.json in the state folder.
namespace gpuward::health {

std::string acknowledged_json(const checks::Acknowledged& state);
Result<checks::Acknowledged> parse_acknowledged(std::string_view text);

std::string acknowledged_path(const std::string& folder);

/// Empty where there is no such file. Refuses a link, and a file that another user could have written.
Result<checks::Acknowledged> load_acknowledged(const std::string& folder);
Result<> save_acknowledged(const std::string& folder, const checks::Acknowledged& state);

} // namespace gpuward::health

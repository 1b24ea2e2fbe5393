#pragma once

#include <string>

#include "checks/checks.hpp"
#include "render/table.hpp"

// What `check --list` and `check --explain` print.
namespace gpuward::render {

std::string check_list_text(const Display& display);
/// With the check's settings as they are in force.
std::string check_explanation(const checks::Check& check, const config::Settings& settings);
std::string check_list_json(std::span<const checks::Check* const> checks);

} // namespace gpuward::render

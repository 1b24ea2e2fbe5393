#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/json_writer.hpp"
#include "base/units.hpp"
#include "model/finding.hpp"
#include "render/table.hpp"

namespace gpuward::render {

/// The members that a `check` report has, into an object that the caller has begun. Results gain `hosts`.
void write_check_members(JsonWriter& json, const std::vector<Finding>& findings, std::string_view host, WallTime time);

/// A paragraph for each: the verdict and hosts, the message, and what to do.
std::string findings_text(std::span<const Finding> findings, const Display& display);

} // namespace gpuward::render

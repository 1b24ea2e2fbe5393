#pragma once

#include <string>

#include "render/table.hpp"
#include "sources/process_view.hpp"
#include "visibility/explanation.hpp"

// What `gpuward visible` prints. Each text ends in a newline.
namespace gpuward::render {

std::string visibility_text(const visibility::Explanation& view, const Display& display);
std::string visibility_text(const sources::ProcessView& process, const Display& display);

std::string visibility_json(const visibility::Explanation& view);
std::string visibility_json(const sources::ProcessView& process);

} // namespace gpuward::render

#pragma once

#include <string>

#include "model/process_view.hpp"
#include "render/table.hpp"

// What `gpuward visible` prints. Each text ends in a newline.
namespace gpuward::render {

std::string visibility_text(const visibility::Explanation& view, const Display& display);
std::string visibility_text(const ProcessView& process, const Display& display);

std::string visibility_json(const visibility::Explanation& view);
std::string visibility_json(const ProcessView& process);

} // namespace gpuward::render

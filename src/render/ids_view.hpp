#pragma once

#include <span>
#include <string>

#include "model/snapshot.hpp"
#include "render/styled_text.hpp"

namespace gpuward::render {

constexpr Needs ids_needs = Needs::name | Needs::board | Needs::runtime_index;

/// Every numbering side by side. Those that no GPU here has are left out.
std::string ids_view(const Snapshot& snapshot, std::span<const int> indexes, const Display& display);
std::string ids_json(const Snapshot& snapshot, std::span<const int> gpus);

} // namespace gpuward::render

#pragma once

#include <span>
#include <string>

#include "model/snapshot.hpp"
#include "render/styled_text.hpp"

namespace gpuward::render {

/// All that status_view shows, and no more.
constexpr Needs status_view_needs =
    availability_needs | Needs::more_memory | Needs::temperature | Needs::power | Needs::process_scripts;

/// Each device, with who holds it underneath.
std::string status_view(const Snapshot& snapshot, std::span<const int> gpus, const Display& display);

constexpr Needs ids_needs = Needs::name | Needs::board | Needs::runtime_index;

/// Every numbering side by side. Those that no GPU here has are left out.
std::string ids_view(const Snapshot& snapshot, std::span<const int> indexes, const Display& display);
std::string ids_json(const Snapshot& snapshot, std::span<const int> gpus);

/// The links between devices as a matrix, with each one's hive, NUMA node, CPUs and nearest adapter.
std::string topology_view(const Snapshot& snapshot, std::span<const int> gpus, const Display& display);
/// Links go from GPU to GPU here, so partitions are not folded.
std::string topology_json(const Snapshot& snapshot, std::span<const int> gpus);

} // namespace gpuward::render

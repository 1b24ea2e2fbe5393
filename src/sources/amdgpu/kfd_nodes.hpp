#pragma once

#include <vector>

#include "sources/amdgpu/inventory.hpp"

namespace gpuward::sources::amdgpu {

/// By number, without the CPU nodes. Sets the inventory's `kfd_nodes`.
std::vector<TopologyNode> read_kfd_nodes(const os::Folder& root, Inventory& inventory);

/// A node that the device cgroup denies does not say whose it is. Gives such nodes to the devices that lack them, so
/// that a job sees the same GPUs, under the same indexes, as the host does.
void place_unread_nodes(const std::vector<TopologyNode>& nodes, std::vector<AmdDevice>& devices);

} // namespace gpuward::sources::amdgpu

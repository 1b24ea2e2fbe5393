#pragma once

#include <vector>

#include "model/snapshot.hpp"
#include "os/folder.hpp"

namespace gpuward::sources {

/// GPUs of any vendor that are on the PCI bus and that no GPU driver of ours has, in PCI order. Those bound to NVIDIA's
/// are left to `nvml::account_for_bound_devices`.
std::vector<UnclaimedDevice> find_unclaimed(const os::Folder& root, const std::vector<PciAddress>& claimed);

} // namespace gpuward::sources

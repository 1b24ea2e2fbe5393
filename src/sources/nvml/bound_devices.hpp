#pragma once

#include <vector>

#include "sources/round.hpp"

// What the kernel shows of NVIDIA's GPUs, which is compared with the driver's own list.
namespace gpuward::sources::nvml {

constexpr std::string_view driver_folder = "sys/bus/pci/drivers/nvidia";

/// In PCI order, which is NVML's.
std::vector<PciAddress> bound_devices(const os::Folder& root);

/// When the round ends, adds the bound GPUs that no source has listed to the unclaimed ones, and says whether they are
/// only hidden from the caller.
void account_for_bound_devices(Round& round);

} // namespace gpuward::sources::nvml

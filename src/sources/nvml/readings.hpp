#pragma once

#include "model/gpu.hpp"
#include "model/needs.hpp"
#include "sources/nvml/device.hpp"

namespace gpuward::sources::nvml {

/// The wanted groups of a whole device, but for its name, links and processes.
void read_readings(NvmlDevice& device, Needs needs, Gpu& whole);

/// From NVML's bits. Being idle, and clocks that someone set, are not throttling.
std::uint32_t throttle_reasons_of(std::uint64_t bits);

/// A PCIe generation's, in GT/s.
Reading<double> speed_of_generation(const Reading<std::uint64_t>& generation);

/// A whole device's or a MIG device's.
void read_memory(NvmlDevice& device, Gpu& gpu);

} // namespace gpuward::sources::nvml

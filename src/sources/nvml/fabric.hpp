#pragma once

#include "model/gpu.hpp"
#include "sources/nvml/device.hpp"

namespace gpuward::sources::nvml {

/// The GPU's registration with an NVSwitch fabric, which Hopper and later report, and the fabric's health.
void read_fabric(NvmlDevice& device, Gpu& whole);

} // namespace gpuward::sources::nvml

#pragma once

#include <span>
#include <vector>

#include "sources/nvml/device.hpp"
#include "sources/processes/process_reader.hpp"

namespace gpuward::sources::nvml {

struct NvmlProcessList {
    std::vector<ReportedUse> uses;
    std::optional<int> failure; // NVML's status, where some could be missing
};

/// The compute, graphics and MPS processes of one device, each once for each GPU. `gpus` are the whole device, or
/// one for each of `mig_devices`.
NvmlProcessList list_processes(NvmlDevice& device, std::span<NvmlDevice> mig_devices, const std::vector<Gpu>& gpus);

/// Gives each process of a whole device its load, where NVML's recent samples show it.
void add_process_loads(NvmlDevice& device, const Gpu& gpu, std::vector<ReportedUse>& uses);

} // namespace gpuward::sources::nvml

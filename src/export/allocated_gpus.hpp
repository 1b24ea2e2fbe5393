#pragma once

#include <vector>

#include "export/holdings.hpp"

namespace gpuward::exporter {

/// One GPU that a job, pod or lease has been given.
struct AllocatedGpu {
    const Gpu* gpu;
    std::vector<Label> labels;  // valid UTF-8, and no two of a GPU have the same
    std::optional<bool> unused; // none where one of its processes could be there unseen
};

std::vector<AllocatedGpu> allocated_gpus(const timeline::Sample& sample);

} // namespace gpuward::exporter

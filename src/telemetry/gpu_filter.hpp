#pragma once

#include <string>
#include <vector>

#include "model/gpu.hpp"

namespace gpuward::telemetry {

/// Keeps --gpus on the same GPUs when indexes shift, and on a whole device when it is partitioned anew.
class GpuFilter {
public:
    /// Lets every GPU through.
    GpuFilter() = default;
    GpuFilter(const std::vector<Gpu>& gpus, const std::vector<int>& chosen);

    std::vector<int> apply(const std::vector<Gpu>& gpus) const;
    bool is_set() const { return !ids_.empty(); }

private:
    std::vector<std::string> ids_; // of GPUs, and of devices that were chosen whole
};

} // namespace gpuward::telemetry

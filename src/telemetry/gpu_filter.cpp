#include "telemetry/gpu_filter.hpp"

#include <algorithm>

namespace gpuward::telemetry {

GpuFilter::GpuFilter(const std::vector<Gpu>& gpus, const std::vector<int>& chosen) {
    for (const int index : chosen) {
        const std::string device = gpus[index].device_id();
        const bool whole = std::ranges::all_of(gpus, [&](const Gpu& gpu) {
            return std::ranges::count(chosen, gpu.index) > 0 || gpu.device_id() != device;
        });
        ids_.push_back(whole ? device : gpus[index].id());
    }
}

std::vector<int> GpuFilter::apply(const std::vector<Gpu>& gpus) const {
    const auto listed = [&](const std::string& id) { return std::ranges::count(ids_, id) > 0; };
    std::vector<int> passed;
    for (const Gpu& gpu : gpus) {
        if (ids_.empty() || listed(gpu.id()) || listed(gpu.device_id())) passed.push_back(gpu.index);
    }
    return passed;
}

} // namespace gpuward::telemetry

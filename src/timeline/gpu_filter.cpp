#include "timeline/gpu_filter.hpp"

#include <algorithm>

#include "model/selector.hpp"

namespace gpuward::timeline {

Result<> GpuFilter::follow(const std::vector<Gpu>& gpus) {
    if (!is_set()) return {};
    const std::size_t devices = device_count(gpus);
    if (devices == 0 || (devices <= most_devices_ && !ids_.empty())) return {};
    most_devices_ = std::max(most_devices_, devices);
    ids_.clear();
    const auto chosen = select_gpus(selectors_, gpus);
    if (!chosen) return pass_on(chosen);
    for (const int index : *chosen) {
        const std::string device = gpus[index].device_id();
        const bool whole = std::ranges::all_of(gpus, [&](const Gpu& gpu) {
            return std::ranges::count(*chosen, gpu.index) > 0 || gpu.device_id() != device;
        });
        ids_.push_back(whole ? device : gpus[index].id());
    }
    return {};
}

std::vector<int> GpuFilter::apply(const std::vector<Gpu>& gpus) const {
    const auto listed = [&](const std::string& id) { return std::ranges::count(ids_, id) > 0; };
    std::vector<int> passed;
    for (const Gpu& gpu : gpus) {
        if (!is_set() || listed(gpu.id()) || listed(gpu.device_id())) passed.push_back(gpu.index);
    }
    return passed;
}

} // namespace gpuward::timeline

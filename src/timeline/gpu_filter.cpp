#include "timeline/gpu_filter.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "model/selector.hpp"

namespace gpuward::timeline {
namespace {

std::map<std::string, std::size_t> partitions_by_device(const std::vector<Gpu>& gpus) {
    std::map<std::string, std::size_t> counts;
    for (const Gpu& gpu : gpus) ++counts[gpu.device_id()];
    return counts;
}

} // namespace

Result<> GpuFilter::follow(const std::vector<Gpu>& gpus) {
    if (!is_set() || gpus.empty()) return {};
    const std::size_t devices = device_count(gpus);
    if (devices <= most_devices_ && !choices_.empty()) {
        if (apply(gpus).empty()) return fail("every GPU that --gpus {} chose has gone", selectors_);
        return {};
    }
    most_devices_ = std::max(most_devices_, devices);
    choices_.clear();
    const auto chosen = select_gpus(selectors_, gpus);
    if (!chosen) return pass_on(chosen);
    const auto partitions = partitions_by_device(gpus);
    for (const int index : *chosen) {
        const std::string device = gpus[index].device_id();
        choices_[device].partitions = partitions.at(device);
        choices_[device].ids.insert(gpus[index].id());
    }
    return {};
}

std::vector<int> GpuFilter::apply(const std::vector<Gpu>& gpus) const {
    if (!is_set()) return mapped(gpus, &Gpu::index);
    const auto partitions = partitions_by_device(gpus);
    std::vector<int> passed;
    for (const Gpu& gpu : gpus) {
        const auto found = choices_.find(gpu.device_id());
        if (found == choices_.end()) continue;
        const auto& [device, choice] = *found;
        const bool is_whole = choice.ids.size() == choice.partitions || partitions.at(device) != choice.partitions;
        if (is_whole || choice.ids.contains(gpu.id())) passed.push_back(gpu.index);
    }
    return passed;
}

} // namespace gpuward::timeline

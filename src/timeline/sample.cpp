#include "timeline/sample.hpp"

#include <algorithm>

namespace gpuward::timeline {

std::vector<const Gpu*> Sample::selected_gpus() const {
    std::vector<const Gpu*> selected;
    selected.reserve(gpus.size());
    for (const int index : gpus) selected.push_back(&snapshot().gpus[index]);
    return selected;
}

std::vector<const Gpu*> Sample::selected_devices() const {
    std::vector<const Gpu*> devices = selected_gpus();
    const auto repeats = std::ranges::unique(devices, {}, &Gpu::device_id);
    devices.erase(repeats.begin(), repeats.end());
    return devices;
}

} // namespace gpuward::timeline

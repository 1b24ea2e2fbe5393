#include "timeline/sample.hpp"

#include <algorithm>

#include "base/lists.hpp"

namespace gpuward::timeline {

std::vector<const Gpu*> Sample::selected_gpus() const {
    return mapped(gpus, [&](const int index) { return &snapshot().gpus[index]; });
}

std::vector<const Gpu*> Sample::selected_devices() const {
    std::vector<const Gpu*> devices = selected_gpus();
    const auto repeats = std::ranges::unique(devices, {}, &Gpu::device_id);
    devices.erase(repeats.begin(), repeats.end());
    return devices;
}

} // namespace gpuward::timeline

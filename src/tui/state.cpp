#include "tui/state.hpp"

#include "render/devices.hpp"

namespace gpuward::tui {

void LiveData::show(const std::shared_ptr<const timeline::Sample>& sample) {
    snapshot = {sample, &sample->snapshot()};
    gpus = sample->gpus;
    timeline::History::DeviceValues values;
    for (const render::Device& device : render::devices_of(*snapshot, all_indexes(*snapshot))) {
        const Gpu::Measure& busy = device.lead().busy_percent;
        values[device.lead().device_id()] = {busy ? std::optional(*busy / 100) : std::nullopt,
                                             device.memory_fraction()};
    }
    history.add(snapshot->time, values);
    cpu.add(snapshot->processes);
}

} // namespace gpuward::tui

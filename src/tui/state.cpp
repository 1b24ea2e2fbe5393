#include "tui/state.hpp"

#include <algorithm>

#include "render/devices.hpp"

namespace gpuward::tui {
namespace {

constexpr Seconds lateness_allowed{2};

} // namespace

void LiveData::record(const timeline::Sample& sample) {
    // A sample stands for the time since the one before, unless it is late. Then that time is a gap.
    const Seconds expected = std::max(interval, std::exchange(interval_when_recorded, interval));
    const Seconds since_last = sample.time - recorded_until;
    const bool follows = since_last > Seconds(0) && since_last <= expected + lateness_allowed;
    const WallTime start = follows ? recorded_until : shifted(sample.time, -std::min(interval, Seconds(1)));
    recorded_until = sample.time;
    for (const render::Device& device : render::devices_of(sample.snapshot(), all_indexes(sample.snapshot()))) {
        DeviceTraces& own = traces[device.lead().device_id()];
        if (const Gpu::Measure& busy = device.lead().busy_percent) extend(own.busy, {start, sample.time, *busy / 100});
        if (const auto fraction = device.memory_fraction()) extend(own.memory, {start, sample.time, *fraction});
    }
}

void LiveData::show(const std::shared_ptr<const timeline::Sample>& sample) {
    snapshot = {sample, &sample->snapshot()};
    gpus = sample->gpus;
    time = sample->time;
    cpu.add(snapshot->processes);
    loads.add(*sample);
}

bool LiveData::is_late() const {
    return !failure.empty() || age > std::max(interval, interval_when_recorded) + lateness_allowed;
}

ChartPeriod chart_period(const LiveData& live, const ViewState& state) {
    const bool moves_on = live.is_late() && !state.paused;
    return {moves_on ? shifted(live.time, live.age) : live.time,
            state.span.value_or(live.past.empty() ? span_without_past : span_with_past), state.paused};
}

} // namespace gpuward::tui

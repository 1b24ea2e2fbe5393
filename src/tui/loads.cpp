#include "tui/loads.hpp"

#include <algorithm>
#include <utility>

namespace gpuward::tui {

LoadMeters::CounterShare LoadMeters::CounterShare::after(const CounterShare& before) const {
    constexpr Seconds shortest_window{0.2}; // the kernel counts in hundredths of a second, and whole frames
    if (before.whole == 0) return *this;
    if (time - before.time < shortest_window) return before;
    CounterShare next = *this;
    // An engine's time falls when the process closes one of its clients.
    if (part >= before.part && whole > before.whole)
        next.percent = 100.0 * static_cast<double>(part - before.part) / static_cast<double>(whole - before.whole);
    return next;
}

void LoadMeters::add(const timeline::Sample& sample) {
    const Snapshot& snapshot = sample.snapshot();
    const Reading<CpuTicks>& ticks = snapshot.host_load.cpu_ticks;
    host_ = ticks ? CounterShare{ticks->busy, ticks->total, sample.taken}.after(host_) : CounterShare{};

    const auto earlier = std::exchange(engines_, {});
    const auto clock_ns = static_cast<std::uint64_t>(sample.taken.time_since_epoch() / std::chrono::nanoseconds(1));
    for (const Process& process : snapshot.processes) {
        for (const GpuUse& use : process.gpus) {
            if (!use.engine_ns) continue;
            const std::pair key(ProcessKey::of(process), snapshot.gpus[use.gpu].id());
            const CounterShare now{*use.engine_ns, clock_ns, sample.taken};
            engines_[key] = earlier.contains(key) ? now.after(earlier.at(key)) : now;
        }
    }
}

ProcessLoad LoadMeters::of(const ProcessRow& row) const {
    const GpuUse& use = *row.use;
    if (row.gpu->vendor == Vendor::nvidia) return {use.busy_percent};
    // ROCm's work never shows in the engines' times, so those say nothing of a process that computes.
    if (use.compute) {
        if (!use.cu_occupancy) return {use.cu_occupancy.reason()};
        const int units = row.gpu->compute_units.value_or(0);
        return {units > 0 ? Reading(std::min(100.0, 100.0 * *use.cu_occupancy / units)) : Missing::unsupported, true};
    }
    const auto found = engines_.find({ProcessKey::of(*row.process), row.gpu->id()});
    if (found == engines_.end()) return {Missing::unsupported};
    return {Reading<double>::from(found->second.percent, Missing::unread)};
}

} // namespace gpuward::tui

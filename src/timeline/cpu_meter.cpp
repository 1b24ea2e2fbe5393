#include "timeline/cpu_meter.hpp"

#include <algorithm>

namespace gpuward::timeline {

void CpuMeter::add(const std::vector<Process>& processes) {
    constexpr double shortest_window_s = 0.9; // the kernel counts in hundredths of a second
    const auto earlier = std::exchange(uses_, {});
    for (const Process& process : processes) {
        if (!process.age_s || !process.cpu_time_s) continue;
        CpuUse use{*process.age_s, *process.cpu_time_s};
        if (const auto before = earlier.find(ProcessKey::of(process)); before != earlier.end()) {
            const double window = use.age_s - before->second.age_s;
            if (window < shortest_window_s) {
                use = before->second;
            } else {
                use.percent = std::max(0.0, 100 * (use.cpu_time_s - before->second.cpu_time_s) / window);
            }
        }
        uses_.emplace(ProcessKey::of(process), use);
    }
}

std::optional<double> CpuMeter::percent(const Process& process) const {
    const auto found = uses_.find(ProcessKey::of(process));
    return found == uses_.end() ? std::nullopt : found->second.percent;
}

} // namespace gpuward::timeline

#include "timeline/meters.hpp"

#include <algorithm>

namespace gpuward::timeline {
namespace {

constexpr double least_measured_share = 0.9;

/// Unlike a sum that is divided at the end, this gives back a constant reading exactly.
double blend(double mean, double weight, double other, double other_weight) {
    return other_weight > 0 ? mean + (other - mean) * (other_weight / (weight + other_weight)) : mean;
}

/// It is generous, because a device can overshoot its cap, and a counter can be read late or move in bursts.
double most_joules(const Reading<double>& cap_w, Seconds time) {
    constexpr double above_any_cap_w = 2500;
    return 2 * cap_w.value_or(above_any_cap_w) * (time + Seconds{1}).count();
}

} // namespace

void Mean::add(const Reading<double>& reading, Seconds at) {
    Mean step{.unweighted = reading.value_or(0), .readings = reading ? 1U : 0U, .peak = reading};
    if (reading && last) {
        step.weighted = (*last + *reading) / 2;
        step.measured = at - last_at;
    }
    *this += step;
    last = reading;
    last_at = at;
}

Mean& Mean::operator+=(const Mean& other) {
    weighted = blend(weighted, measured.count(), other.weighted, other.measured.count());
    measured += other.measured;
    unweighted =
        blend(unweighted, static_cast<double>(readings), other.unweighted, static_cast<double>(other.readings));
    readings += other.readings;
    peak = peak_of(peak, other.peak);
    return *this;
}

Reading<double> Mean::value() const {
    if (!peak) return peak.reason();
    return measured > Seconds{0} ? weighted : unweighted;
}

Energy& Energy::operator+=(const Energy& other) {
    measured_j += other.measured_j;
    measured += other.measured;
    span += other.span;
    if (gap_reason == Missing::unsupported) gap_reason = other.gap_reason;
    return *this;
}

Reading<double> Energy::joules() const {
    if (measured <= Seconds{0} || measured < least_measured_share * span) return gap_reason;
    return measured_j * (span / measured);
}

void EnergyMeter::add(const Reading<double>& counter, const Reading<double>& power, Seconds at,
                      const Reading<double>& cap) {
    settled += {.span = at - last_at.value_or(at), .gap_reason = power ? Missing::unsupported : power.reason()};
    last_at = at;
    power_w.add(power, at);
    highest_cap_w = peak_of(highest_cap_w, cap);
    // Some counters move less often than they are read. Their next step then covers this one too.
    if (!counter || *counter == counter_j) return;
    const double step = *counter - counter_j.value_or(*counter);
    // A counter that is at once back above where it fell from had not restarted, so this step would count twice.
    const bool recovers = fell_from_j && *counter >= *fell_from_j;
    if (step > 0 && step <= most_joules(highest_cap_w, at - counter_at) && !recovers) {
        settled += {step, at - counter_at};
    } else {
        settled = total();
    }
    fell_from_j = step < 0 ? counter_j : std::nullopt;
    counter_j = *counter;
    counter_at = at;
    power_w = {.last = power, .last_at = at};
}

Energy EnergyMeter::total() const {
    return Energy(settled) += {power_w.weighted * power_w.measured.count(), power_w.measured};
}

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

#include "base/rounding.hpp"
#include "checks/hardware.hpp"
#include "checks/inspection.hpp"

namespace gpuward::checks {
namespace {

constexpr double hotspot_within_c = 10;

std::string throttle_action(const Gpu& gpu, bool is_power) {
    return (is_power ? "Check the power supplies and cables." : "Check the cooling, and the power supplies.") +
           details_advice(gpu, "metric --power --temperature", "-q -d PERFORMANCE");
}

/// Some idle Radeon cards set the hotspot bit, so it counts only when the junction is hot.
Reading<bool> junction_is_hot(const Gpu& gpu) {
    if (!gpu.temperature_junction_c) return gpu.temperature_junction_c.reason();
    return gpu.temperature_junction_limit_c.map(
        [&](double limit) { return *gpu.temperature_junction_c >= limit - hotspot_within_c; });
}

void judge_reasons(Subject& subject) {
    const Gpu& gpu = subject.gpu;
    const Reading<bool> is_hot = junction_is_hot(gpu);
    const std::uint32_t harmful = throttle::thermal | throttle::hardware_slowdown | throttle::power_brake |
                                  (is_hot.value_or(false) ? throttle::hotspot : 0);
    const std::uint32_t reasons = *gpu.throttle_reasons & harmful;
    const bool rests_on_junction = reasons == 0 && (*gpu.throttle_reasons & throttle::hotspot) != 0;
    if (rests_on_junction && !is_hot && !is_hot.missing_as(Missing::unsupported)) {
        return subject.lacks(is_hot.reason(), "reasons", "junction temperature or its limit");
    }
    const bool braked = (reasons & throttle::power_brake) != 0;
    const Verdict verdict = braked ? Verdict::fail : reasons != 0 ? Verdict::warn : Verdict::pass;
    subject.add(verdict, {"reasons", reasons != 0 ? 1 : 0, 0},
                reasons != 0 ? "is being slowed: " + describe_throttle(reasons) : "not slowed by heat or a power fault",
                throttle_action(gpu, braked));
}

void judge_residency(Subject& subject) {
    // Both must count from one moment, and one of them can have wrapped since it was acknowledged.
    const bool is_acknowledged =
        subject.acknowledged(&Gpu::throttle_total_ticks) && subject.acknowledged(&Gpu::throttle_thermal_ticks);
    const auto ticks = [&](CountMember member) {
        return static_cast<double>(is_acknowledged ? subject.unacknowledged(member) : *(subject.gpu.*member));
    };
    const double total = ticks(&Gpu::throttle_total_ticks);
    const double hot = ticks(&Gpu::throttle_thermal_ticks);
    if (hot > total) { // the counters are 32 bits wide
        subject.add(Verdict::skip, {"residency"}, "its throttle counters have wrapped");
        return;
    }
    const double percent = total == 0 ? 0 : rounded(1000 * hot / total) / 10;
    const double limit = subject.limits.throttle.warn_thermal_percent;
    subject.add(percent > limit ? Verdict::warn : Verdict::pass, {"residency", percent, limit},
                fmt::format("slowed by heat {:g}% of the time (limit {:g}%)", percent, limit),
                "Check the cooling, then run gpuward check --ack.");
}

void judge_throttle(Subject& subject) {
    if (subject.has(&Gpu::throttle_reasons, "reasons", "throttle status")) judge_reasons(subject);
    if (subject.has(&Gpu::throttle_thermal_ticks, "residency", "throttle status") &&
        subject.has(&Gpu::throttle_total_ticks, "residency", "throttle status")) {
        judge_residency(subject);
    }
}

} // namespace

extern const Check throttle_check{
    "throttle",
    "no GPU is slowed by heat or a power fault",
    "Warns when a GPU is being slowed by heat or by its hardware, and fails on the external power brake. Where the "
    "firmware counts throttled time instead, it warns when heat has taken too large a share since the driver loaded "
    "or the last check --ack. Running at the power cap is normal under load, and passes.",
    CheckSet::standard,
    Needs::throttle | Needs::temperature | Needs::temperature_limits | Needs::past,
    switched_on<&config::CheckSettings::throttle>,
    [](Inspection& inspection) { inspection.each_device(judge_throttle); },
};

} // namespace gpuward::checks

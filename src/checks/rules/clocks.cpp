#include <algorithm>
#include <cmath>

#include "base/rounding.hpp"
#include "checks/hardware.hpp"
#include "checks/inspection.hpp"

namespace gpuward::checks {
namespace {

using Megahertz = GpuNumbers::Measure GpuNumbers::*;
using ClockOf = GpuNumbers::Measure (*)(const Gpu&);

constexpr ClockOf core_clock = [](const Gpu& gpu) { return gpu.device_core_clock_mhz(); };
constexpr ClockOf memory_clock = [](const Gpu& gpu) { return gpu.memory_clock_mhz; };

constexpr double power_bound_leeway = 1.5; // how many times lower a clock may be at the power cap

std::string clock_action(const Gpu& gpu) {
    return "Look for a clock or power limit that a job left set, then at the throttle check." +
           details_advice(gpu, "metric --clock", "-q -d CLOCK");
}

void judge_floor(Subject& subject, std::string_view rule, std::string_view what, double mhz, double floor,
                 Verdict below) {
    subject.add(mhz < floor ? below : Verdict::pass, {rule, mhz, floor},
                fmt::format("{} {:g} MHz (minimum {:g} MHz)", what, mhz, floor), clock_action(subject.gpu));
}

/// Whether the clock can be judged, which takes a load. If not, it records why.
bool is_under_load(Subject& subject, std::string_view rule, ClockOf clock) {
    const Gpu& gpu = subject.gpu;
    const bool twins_have_it =
        std::ranges::any_of(subject.twins(), [&](const Gpu* twin) { return clock(*twin).known(); });
    if (!subject.has(clock(gpu), rule, fmt::format("{} clock", rule), twins_have_it)) return false;
    if (!subject.has(gpu.busy_percent, rule, "load", subject.twins_have(&Gpu::busy_percent) && !gpu.partition))
        return false;
    if (*gpu.busy_percent >= subject.limits.clocks.busy_percent) return true;
    subject.add(Verdict::pass, {rule, *clock(gpu)},
                fmt::format("{} clock {:g} MHz at {:g}% load", rule, *clock(gpu), *gpu.busy_percent));
    return false;
}

void judge_minimum(Subject& subject, std::string_view rule, ClockOf clock, Megahertz application, Megahertz highest,
                   double minimum) {
    const Gpu& gpu = subject.gpu;
    if (gpu.*application) {
        judge_floor(subject, rule, fmt::format("{} application clock", rule), *(gpu.*application), minimum,
                    Verdict::fail);
    } else if (gpu.vendor == Vendor::nvidia && gpu.busy_percent.value_or(0) < subject.limits.clocks.busy_percent) {
        // Newer drivers have no application clocks.
        if (subject.has(highest, rule, "highest clock"))
            judge_floor(subject, rule, fmt::format("highest {} clock", rule), *(gpu.*highest), minimum, Verdict::fail);
    } else if (is_under_load(subject, rule, clock)) {
        judge_floor(subject, rule, fmt::format("{} clock under load", rule), *clock(gpu), minimum, Verdict::fail);
    }
}

/// A low clock is then the price of the power cap. An APU shares its cap with the CPU.
bool is_power_bound(const Gpu& gpu) {
    return gpu.shares_system_memory || (gpu.throttle_reasons.value_or(0) & throttle::power) != 0 ||
           (gpu.power_w && gpu.power_cap_w && *gpu.power_w >= 0.95 * *gpu.power_cap_w);
}

/// One slow GPU holds up every rank of a job, long before its clock is low in itself.
void judge_against_twins(Subject& subject) {
    constexpr double like_load_percent = 10, least_share = 0.75;
    const Gpu& gpu = subject.gpu;
    std::vector<const Gpu*> alike = subject.twins();
    std::erase_if(alike, [&](const Gpu* twin) {
        return !core_clock(*twin) || !twin->busy_percent || *twin->busy_percent < subject.limits.clocks.busy_percent ||
               std::abs(*twin->busy_percent - *gpu.busy_percent) > like_load_percent;
    });
    if (alike.empty()) return;
    std::ranges::sort(alike, {}, [](const Gpu* twin) { return *core_clock(*twin); });
    const Gpu& usual = *alike[(alike.size() - 1) / 2];
    const bool has_lower_cap = gpu.power_cap_w && usual.power_cap_w && *gpu.power_cap_w < *usual.power_cap_w;
    // Work that draws more power is heavier, whatever the load says, and runs at a lower clock for that.
    const bool has_heavier_work = is_power_bound(gpu) && !is_power_bound(usual) && !has_lower_cap;
    const double floor = rounded_down(*core_clock(usual) * least_share);
    if (*core_clock(gpu) >= floor || has_heavier_work) return;
    const std::string cap = has_lower_cap ? fmt::format("; its power cap is {:g} W, and theirs {:g} W",
                                                        *gpu.power_cap_w, *usual.power_cap_w)
                                          : "";
    subject.add(Verdict::warn, {"twins", *core_clock(gpu), floor},
                fmt::format("core clock {:g} MHz at {:g}% load, where its twins run at {:g} MHz{}", *core_clock(gpu),
                            *gpu.busy_percent, *core_clock(usual), cap),
                clock_action(gpu));
}

void judge_level(Subject& subject) {
    if (!subject.has(&Gpu::performance_level, "level", "performance level")) return;
    const std::string& level = *subject.gpu.performance_level;
    if (level != "low" && !level.starts_with("profile_min")) return;
    subject.add(Verdict::warn, {"level"}, fmt::format("its clocks are held at the \"{}\" performance level", level),
                fmt::format("Write auto to /sys/bus/pci/devices/{}/power_dpm_force_performance_level.",
                            subject.gpu.device_id()));
}

void judge_clocks(Subject& subject) {
    const Gpu& gpu = subject.gpu;
    const config::ClockSettings& settings = subject.limits.clocks;
    if (settings.min_core_mhz) {
        judge_minimum(subject, "core", core_clock, &Gpu::core_clock_application_mhz, &Gpu::core_clock_max_mhz,
                      *settings.min_core_mhz);
    } else if (is_under_load(subject, "core", core_clock) &&
               subject.has(&Gpu::core_clock_max_mhz, "core", "highest clock")) {
        const double share = std::min(settings.warn_below_percent, 100.0) / 100;
        const double floor =
            rounded_down(*gpu.core_clock_max_mhz * share / (is_power_bound(gpu) ? power_bound_leeway : 1));
        judge_floor(subject, "core", "core clock under load", *core_clock(gpu), floor, Verdict::warn);
        if (*core_clock(gpu) >= floor) judge_against_twins(subject);
    }
    if (settings.min_memory_mhz) {
        judge_minimum(subject, "memory", memory_clock, &Gpu::memory_clock_application_mhz, &Gpu::memory_clock_max_mhz,
                      *settings.min_memory_mhz);
    }
    if (gpu.vendor != Vendor::nvidia && !is_desktop_card(gpu)) judge_level(subject);
}

} // namespace

extern const Check clocks_check{
    "clocks",
    "a busy GPU is not stuck at a low clock",
    "An idle GPU's low clock is no fault, so clocks are judged only under load. It warns when a busy GPU runs far "
    "below its highest clock, or a quarter below its twins under a like load, or when a compute GPU is held at its "
    "lowest performance level. With min_core_mhz or min_memory_mhz it fails below them; on NVIDIA these apply to the "
    "application clocks, busy or not, and without those to an idle GPU's highest clocks.",
    CheckSet::standard,
    Needs::clocks | Needs::clock_limits | Needs::busy | Needs::power | Needs::throttle,
    switched_on<&config::CheckSettings::clocks>,
    [](Inspection& inspection) { inspection.each_device(judge_clocks); },
};

} // namespace gpuward::checks

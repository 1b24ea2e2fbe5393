#include <algorithm>
#include <array>

#include "checks/hardware.hpp"
#include "checks/inspection.hpp"

namespace gpuward::checks {
namespace {

/// A reading that shows that the device answers, or the most telling reason why there is none.
Reading<double> any_answer(const Gpu& gpu) {
    const auto used = gpu.device_memory_used_bytes.map([](std::uint64_t bytes) { return static_cast<double>(bytes); });
    const auto sensor = gpu.temperature_c().or_else(gpu.busy_percent);
    // Used memory is the driver's own count, so it cannot stand in for sensors that have failed.
    return sensor.missing_as(Missing::invalid) ? sensor : sensor.or_else(used);
}

void judge_answer(Subject& subject, double timeout_s) {
    const Gpu& gpu = subject.gpu;
    const std::array sensors{gpu.temperature_c(), gpu.busy_percent};
    const auto any_is = [&](Missing reason) {
        return std::ranges::any_of(sensors, [&](const auto& sensor) { return sensor.missing_as(reason); });
    };
    const bool sensor_answered = sensors[0] || sensors[1];
    const std::string action = "Drain the node and " + reset_advice(gpu) + ", or reboot.";
    const bool is_silent = gpu.state == GpuState::unresponsive;
    if ((is_silent || !sensor_answered) && any_is(Missing::gone)) {
        subject.add(Verdict::fail, {"state"}, "the device is gone", "Drain the node and power-cycle it.");
    } else if (is_silent && any_is(Missing::resetting)) {
        subject.add(Verdict::fail, {"state"}, "the driver says that it needs a reset", action);
    } else if (is_silent || (!sensor_answered && any_is(Missing::timeout))) {
        const bool is_late = gpu.trouble.empty() || any_is(Missing::timeout);
        subject.add(Verdict::fail, {"state", std::nullopt, is_late ? std::optional(timeout_s) : std::nullopt},
                    gpu.trouble.empty() ? fmt::format("no answer within {:g} s", timeout_s) : gpu.trouble, action);
    } else if (gpu.state == GpuState::resetting) {
        subject.add(Verdict::unknown, {"state"}, "is being reset", "Check again in a minute; dmesg says why.");
    } else if (gpu.state == GpuState::asleep) {
        subject.add(Verdict::pass, {"state"}, "asleep, and not woken").remark = true;
    } else if (subject.has(any_answer(gpu), "state", "sensors")) {
        subject.add(Verdict::pass, {"state"}, "answers in time");
    }
}

void judge_recovery(Subject& subject) {
    const Gpu& gpu = subject.gpu;
    if (!gpu.recovery_action && gpu.state != GpuState::active) return;
    if (!subject.offers(gpu.recovery_action, "recovery", "recovery action") || *gpu.recovery_action == "none") return;
    const std::string& asked = *gpu.recovery_action;
    if (asked == "reboot") {
        subject.add(Verdict::fail, {"recovery"}, "the driver asks for a reboot", "Drain the node and reboot it.");
    } else if (asked == "reset" || asked == "drain-and-reset") {
        subject.add(Verdict::fail, {"recovery"}, "the driver asks for a reset",
                    "Drain the node and " + reset_advice(gpu) + ", or reboot.");
    } else {
        subject.add(Verdict::warn, {"recovery"}, fmt::format("the driver asks for the recovery action {}", asked),
                    "Let its peer-to-peer work end, and check again; dmesg says why.");
    }
}

void judge_responsive(Inspection& inspection) {
    const double timeout_s = inspection.settings().read_timeout.count();
    inspection.each_device(
        [&](Subject& subject) {
            judge_answer(subject, timeout_s);
            judge_recovery(subject);
        },
        true);
}

} // namespace

extern const Check responsive_check{
    "responsive",
    "each GPU answers by the deadline",
    "Fails a GPU whose driver does not answer within --read-timeout, reports that the device is gone, or asks for a "
    "reset or a reboot. NVIDIA's driver has eight times as long to start a GPU. The other GPUs are still checked. A "
    "GPU that is being reset is unknown. A sleeping GPU passes, and is not woken.",
    CheckSet::standard,
    Needs::temperature | Needs::busy | Needs::device_memory,
    switched_on<&config::CheckSettings::responsive>,
    judge_responsive,
};

} // namespace gpuward::checks

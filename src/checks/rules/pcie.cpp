#include "checks/hardware.hpp"
#include "checks/inspection.hpp"

namespace gpuward::checks {
namespace {

constexpr std::string_view reseat_action = "Reseat the GPU and its riser or cable, then run gpuward check --ack.";

bool has_load(const Subject& subject) {
    return subject.gpu.busy_percent.value_or(0) >= subject.limits.clocks.busy_percent;
}

void judge_width(Subject& subject) {
    const Gpu& gpu = subject.gpu;
    const std::uint64_t width = *gpu.pcie_width;
    if (const auto minimum = subject.limits.pcie.min_width) {
        subject.add(std::cmp_less(width, *minimum) ? Verdict::fail : Verdict::pass, {"width", width, *minimum},
                    fmt::format("link is x{} (minimum x{})", width, *minimum), std::string(reseat_action));
        return;
    }
    if (gpu.pcie_width_max.missing_as(Missing::unsupported) && !subject.twins_have(&Gpu::pcie_width_max)) {
        const std::string message = fmt::format("link is x{}, but the GPU gives no full width; set min_width", width);
        subject.add(Verdict::skip, {"width", width}, message).remark = true;
        return;
    }
    if (!subject.has(&Gpu::pcie_width_max, "width", "maximum PCIe width")) return;
    const std::uint64_t full = *gpu.pcie_width_max;
    const bool acknowledged = width >= subject.acknowledged(&Gpu::pcie_width).value_or(full);
    const bool saves_power = is_desktop_card(gpu) && gpu.busy_percent && !has_load(subject);
    const bool passes = width >= full || acknowledged || saves_power;
    const std::string_view excuse = width >= full || !passes ? "" : acknowledged ? ", as acknowledged" : " while idle";
    subject
        .add(passes ? Verdict::pass : Verdict::warn, {"width", width, full},
             fmt::format("link is x{} of x{}{}", width, full, excuse),
             "Reseat the GPU and its riser. If the slot is wired so, run gpuward check --ack or set min_width.")
        .remark = width < full;
}

void judge_speed(Subject& subject, double minimum) {
    if (!subject.has(&Gpu::pcie_speed_gt_per_s, "speed", "PCIe speed")) return;
    const double speed = *subject.gpu.pcie_speed_gt_per_s;
    if (speed < minimum && !subject.has(subject.gpu.busy_percent, "speed", "load")) return;
    if (speed < minimum && !has_load(subject)) {
        subject.add(Verdict::skip, {"speed", speed, minimum}, "an idle GPU slows its link by design");
        return;
    }
    subject.add(speed < minimum ? Verdict::fail : Verdict::pass, {"speed", speed, minimum},
                fmt::format("link runs at {:g} GT/s (minimum {:g})", speed, minimum), std::string(reseat_action));
}

void judge_pcie(Subject& subject) {
    const Gpu& gpu = subject.gpu;
    const config::PcieSettings& settings = subject.limits.pcie;
    const std::string action(reseat_action);
    if (subject.has(&Gpu::pcie_width, "width", "PCIe link")) judge_width(subject);
    if (settings.min_speed_gt_per_s) judge_speed(subject, *settings.min_speed_gt_per_s);
    if (subject.has(&Gpu::pcie_replays, "replays", "PCIe link")) {
        subject.judge_counter("replays", &Gpu::pcie_replays, "PCIe replay", settings.warn_replays, Verdict::warn,
                              action);
    }
    // Error reporting belongs to the slot, so twins can differ.
    if (subject.has(gpu.pcie_errors_uncorrectable, "errors", "PCIe link")) {
        subject.judge_counter("errors", &Gpu::pcie_errors_uncorrectable, "uncorrected PCIe error", 0, Verdict::warn,
                              action);
    }
    if (subject.has(gpu.pcie_errors_correctable, "corrected", "PCIe link")) {
        subject.judge_counter("corrected", &Gpu::pcie_errors_correctable, "corrected PCIe error", settings.warn_replays,
                              Verdict::warn, action);
    }
}

} // namespace

extern const Check pcie_check{
    "pcie",
    "the PCIe link has its full width and few errors",
    "Warns when the link is narrower than the GPU allows, since a slot can be wired so; check --ack accepts the "
    "present width, and min_width makes a narrow link fail. Speed drops at idle by design, so it is judged only under "
    "load and only with min_speed_gt_per_s. Uncorrected link errors warn, as do very many replays or corrected ones.",
    CheckSet::standard,
    Needs::pcie | Needs::busy | Needs::past,
    switched_on<&config::CheckSettings::pcie>,
    [](Inspection& inspection) { inspection.each_device(judge_pcie); },
};

} // namespace gpuward::checks

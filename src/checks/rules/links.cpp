#include <algorithm>

#include "base/text.hpp"
#include "checks/hardware.hpp"
#include "checks/inspection.hpp"
#include "checks/rules/nvlinks.hpp"

namespace gpuward::checks {
namespace {

std::string link_action(const Gpu& gpu) {
    return "Drain the node and power-cycle it; if the link stays down, reseat the GPU or its bridge." +
           details_advice(gpu, "xgmi", "nvlink --status");
}

void judge_link_status(Subject& subject) {
    const Gpu& gpu = subject.gpu;
    if (gpu.vendor == Vendor::nvidia) return judge_nvlinks(subject, link_action(gpu));
    const std::uint64_t up = *gpu.links_up;
    if (!subject.has(gpu.links_down, "down", "link status", true)) return;
    const std::uint64_t down = *gpu.links_down;
    if (down == 0) {
        subject.add(Verdict::pass, {"down", 0, 0}, counted(up, "XGMI link") + " up");
        return;
    }
    subject.add(Verdict::fail, {"down", down, 0}, fmt::format("{} of {} down", down, counted(up + down, "XGMI link")),
                link_action(gpu));
}

bool is_in_a_hive(const Gpu* gpu) {
    return gpu->hive_id.value_or(0) != 0;
}

/// How many devices its twins are linked to. The dies of an MI250 or MI250X differ in that by design.
std::uint64_t usual_linked_devices(const Subject& subject) {
    const Gpu& gpu = subject.gpu;
    const std::uint32_t chip = gpu.pci_device_id.value_or(0);
    if (chip == 0x7408 || chip == 0x740c) return 1;
    std::uint64_t most = 0;
    for (const Gpu* twin : subject.twins()) {
        if (!is_in_a_hive(&gpu) || twin->hive_id == gpu.hive_id)
            most = std::max(most, twin->linked_devices.value_or(0));
    }
    return most;
}

/// Before MI300, and in Linux 6.12, no file gives a port's state. A link that failed to train shows in the topology.
void judge_hive(Subject& subject) {
    const Gpu& gpu = subject.gpu;
    const auto& twins = subject.twins();
    const auto acknowledged = subject.acknowledged(&Gpu::linked_devices);
    const bool alone_outside = twins.size() >= 3 && std::ranges::all_of(twins, is_in_a_hive);
    if (!is_in_a_hive(&gpu) && !alone_outside && acknowledged.value_or(0) == 0)
        return subject.lacks(Missing::unsupported, "peers", "links to other GPUs");
    if (!subject.has(&Gpu::linked_devices, "peers", "links to other GPUs")) return;
    const std::uint64_t own = *gpu.linked_devices;
    const std::uint64_t expected = acknowledged.value_or(usual_linked_devices(subject));
    std::string message = fmt::format("has XGMI links to {}", counted(own, "device"));
    if (own >= expected) {
        subject.add(Verdict::pass, {"peers", own, expected}, std::move(message));
    } else if (acknowledged) {
        subject.add(Verdict::fail, {"peers", own, expected},
                    fmt::format("{}, but had {} when acknowledged", message, expected), link_action(gpu));
    } else {
        subject.add(Verdict::warn, {"peers", own, expected},
                    fmt::format("{}, where others have at least {}", message, expected), link_action(gpu));
    }
}

void judge_link_count(Subject& subject, std::int64_t minimum) {
    const Gpu& gpu = subject.gpu;
    auto links = gpu.links_up;
    if (links.missing_as(Missing::unsupported) && gpu.vendor != Vendor::nvidia) {
        // A guest's links are its host's business, unless it was given a whole hive.
        if (gpu.virtual_function && !is_in_a_hive(&gpu))
            return subject.lacks(Missing::unsupported, "count", "link status");
        links = gpu.linked_devices;
    }
    if (!subject.has(links, "count", "link status", true)) return;
    subject.add(std::cmp_less(*links, minimum) ? Verdict::fail : Verdict::pass, {"count", *links, minimum},
                fmt::format("{} up (minimum {})", counted(*links, "link"), minimum), link_action(gpu));
}

void judge_links(Subject& subject) {
    const Gpu& gpu = subject.gpu;
    const bool is_linked = gpu.hive_id.value_or(0) != 0;
    if (subject.has(gpu.links_up, "down", "links to other GPUs", is_linked && subject.twins_have(&Gpu::links_up))) {
        judge_link_status(subject);
    } else if (gpu.vendor != Vendor::nvidia) {
        judge_hive(subject);
    }
    if (const auto minimum = subject.limits.links.min_links; minimum && !is_in_mig_mode(gpu))
        judge_link_count(subject, *minimum);
    if (subject.has(gpu.link_errors, "errors", "links to other GPUs")) {
        subject.judge_counter("errors", &Gpu::link_errors, "link error", subject.limits.links.warn_errors,
                              Verdict::warn, "Reseat the GPU or its bridge, then run gpuward check --ack.");
    }
}

} // namespace

extern const Check links_check{
    "links",
    "XGMI links and NVLinks are up",
    "Fails on an XGMI link that is down, and on an NVLink that is down on an NVSwitch board, is up on other GPUs of "
    "the model, or was up at the last check --ack. MIG mode on any GPU excuses NVLinks. Where the firmware gives no "
    "link status, it warns about a GPU that is directly linked to fewer devices than the rest of its hive, and fails "
    "one linked to fewer than at the last check --ack. With min_links it fails below that count. GPUs with no links "
    "are skipped.",
    CheckSet::standard,
    Needs::link_status | Needs::topology | Needs::past,
    switched_on<&config::CheckSettings::links>,
    [](Inspection& inspection) { inspection.each_device(judge_links); },
};

} // namespace gpuward::checks

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "health/checks/nvlinks.hpp"
#include "health/hardware.hpp"
#include "health/inspection.hpp"

namespace gpuward::health {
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

/// How many other devices it reaches over XGMI.
std::size_t xgmi_neighbours(const Gpu& gpu) {
    const std::string own = gpu.device_id();
    std::set<std::string_view> devices;
    for (const PeerLink& peer : *gpu.peers) {
        std::string_view id = peer.peer_id;
        if (peer.kind == LinkKind::xgmi) devices.insert(take_until(id, '/'));
    }
    return devices.size() - devices.count(own);
}

/// Older firmware gives no link status. There a link that failed to train shows in the topology.
void judge_hive(Subject& subject) {
    const Gpu& gpu = subject.gpu;
    const auto& twins = subject.twins();
    const auto in_hive = [](const Gpu* any) { return any->hive_id.value_or(0) != 0; };
    const bool alone_outside = twins.size() >= 3 && std::all_of(twins.begin(), twins.end(), in_hive);
    if (!in_hive(&gpu) && !alone_outside) return subject.lacks(Missing::unsupported, "peers", "links to other GPUs");
    if (!subject.has(&Gpu::peers, "peers", "links to other GPUs")) return;
    std::size_t most = 0;
    for (const Gpu* twin : twins) {
        if (twin->peers && (!in_hive(&gpu) || twin->hive_id == gpu.hive_id))
            most = std::max(most, xgmi_neighbours(*twin));
    }
    const std::size_t own = xgmi_neighbours(gpu);
    const std::string others = own < most ? fmt::format(", where others reach {}", most) : "";
    subject.add(own < most ? Verdict::warn : Verdict::pass, {"peers", own, most},
                fmt::format("reaches {} over XGMI{}", counted(own, "device"), others), link_action(gpu));
}

void judge_link_count(Subject& subject, std::int64_t minimum) {
    const Gpu& gpu = subject.gpu;
    auto links = gpu.links_up;
    if (links.missing_as(Missing::unsupported) && gpu.peers && gpu.vendor != Vendor::nvidia)
        links = xgmi_neighbours(gpu);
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
    "the model, or "
    "was up at the last check --ack. MIG mode on any GPU excuses NVLinks. Where the firmware gives no link status, it "
    "warns about a GPU that reaches fewer "
    "devices than the rest of its hive. With min_links it fails below that count. GPUs with no links are skipped.",
    CheckSet::standard,
    Needs::link_status | Needs::topology,
    switched_on<&config::CheckSettings::links>,
    [](Inspection& inspection) { inspection.each_device(judge_links); },
};

} // namespace gpuward::health

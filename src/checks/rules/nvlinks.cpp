#include "checks/rules/nvlinks.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace gpuward::checks {
namespace {

/// A GPU with no link up cannot say where they end, so its twins and its fabric do.
Reading<bool> is_behind_switch(const Subject& subject) {
    const auto& twins = subject.twins();
    if (subject.gpu.links_switched) return subject.gpu.links_switched;
    if (std::ranges::any_of(twins, [](const Gpu* twin) { return twin->links_switched.value_or(false); })) return true;
    // A guest that is given one GPU of such a board has its links switched off.
    return subject.gpu.fabric_state && !twins.empty() ? Reading(true) : Missing::unsupported;
}

/// These models are sold with only eight of their chip's links.
bool has_all_links_of_cut_model(const Gpu& gpu) {
    const std::string name = gpu.name.value_or("");
    return *gpu.links_up == 8 && (contains(name, "A800") || contains(name, "H800"));
}

/// A port with nothing on it is down too, so what is a fault depends on how the board is wired.
Verdict verdict_for_nvlinks(const Subject& subject, std::uint64_t up, std::uint64_t down) {
    if (const auto acknowledged = subject.acknowledged(&Gpu::links_up)) {
        return up < *acknowledged ? Verdict::fail : Verdict::pass;
    }
    const auto& twins = subject.twins();
    const std::size_t better =
        std::ranges::count_if(twins, [&](const Gpu* twin) { return twin->links_up.value_or(0) > up; });
    const Reading<bool> switched = is_behind_switch(subject);
    const bool all_up = up > 0 && (down == 0 || has_all_links_of_cut_model(subject.gpu));
    if (switched.value_or(false)) return all_up && better == 0 ? Verdict::pass : Verdict::fail;
    if (all_up) return Verdict::pass;
    if (up == 0) return better == twins.size() && twins.size() >= 3 ? Verdict::fail : Verdict::pass;
    // A dead link is down at both ends, so a pair agrees on it. But these cards' bridges carry four or six each.
    const bool breaks_bridge = up + down >= 12 && up % 2 == 1;
    if (better > 0 || breaks_bridge) return Verdict::fail;
    return switched ? Verdict::pass : Verdict::warn;
}

} // namespace

void judge_nvlinks(Subject& subject, std::string action) {
    const Gpu& gpu = subject.gpu;
    if (is_in_mig_mode(gpu)) {
        subject.add(Verdict::skip, {"down"}, "MIG mode switches its NVLinks off");
        return;
    }
    const std::uint64_t up = *gpu.links_up;
    // A card with no bridge says that all of its links are down, so with none up its source gives no count of them.
    if (up > 0 && !subject.has(gpu.links_down, "down", "link status", true)) return;
    const std::uint64_t down = gpu.links_down.value_or(0);
    const Verdict verdict = verdict_for_nvlinks(subject, up, down);
    const Measured measured = up == 0 ? Measured{"down"} : Measured{"down", down, 0};
    std::string message = up == 0     ? "all of its NVLinks are down"
                          : down == 0 ? counted(up, "NVLink") + " up"
                                      : fmt::format("{} of {} down", down, counted(up + down, "NVLink"));
    if (verdict == Verdict::pass) {
        subject.add(up == 0 ? Verdict::skip : verdict, measured,
                    up == 0 ? "no NVLink is connected" : counted(up, "NVLink") + " up");
    } else if (std::ranges::any_of(subject.snapshot().gpus, is_in_mig_mode)) {
        // NVML reports a link to a GPU in MIG mode as down, and does not say where such a link leads.
        subject.add(Verdict::skip, measured, message + ", while another GPU is in MIG mode").remark = true;
    } else {
        if (up > 0 && down == 0) message = fmt::format("only {}, fewer than it should have", message);
        subject.add(verdict, measured, std::move(message), std::move(action));
    }
}

} // namespace gpuward::checks

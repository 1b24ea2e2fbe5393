#include "actions/pin/choice.hpp"

#include <algorithm>
#include <map>

#include "base/safe_text.hpp"
#include "checks/occupants.hpp"
#include "checks/readiness.hpp"

namespace gpuward::pin {
namespace {

using visibility::position_in;

std::string describe_objection(const Gpu& gpu, const Finding& finding) {
    const bool is_readable = gpu.state == GpuState::active || gpu.state == GpuState::asleep;
    if (!is_readable) return fmt::format("cannot be read ({}): {}", name_of(gpu.state), finding.message);
    if (finding.check == "processes" && finding.verdict == Verdict::fail) return std::string(in_use_objection);
    return printable(finding.message);
}

std::optional<std::string> objection_to_memory(const Gpu& gpu, std::uint64_t wanted) {
    // A sleeping GPU is not asked what is in use, and could not sleep if anything ran on it.
    const auto free = gpu.state == GpuState::asleep ? gpu.memory_total_bytes : gpu.memory_free_bytes();
    if (!free) return fmt::format("free memory cannot be read ({})", name_of(free.reason()));
    if (*free < wanted) return fmt::format("only {} free", format_bytes(*free));
    return std::nullopt;
}

/// From the closest to the widest.
enum class Reach : std::uint8_t { partitioned_device, hive_and_numa_node, hive, numa_node, anywhere };

/// GPUs joined by NVLink count as a hive too, named after the first of them.
std::string hive_of(const Gpu& gpu) {
    if (gpu.hive_id) return std::to_string(*gpu.hive_id);
    std::string first = gpu.device_id();
    if (!gpu.peers) return first;
    for (const PeerLink& peer : *gpu.peers) {
        if (peer.kind == LinkKind::nvlink) first = std::min(first, peer.peer_id);
    }
    return first;
}

/// GPUs of one model with the same key are within `reach` of each other.
std::string neighbourhood(const Gpu& gpu, Reach reach) {
    if (reach == Reach::partitioned_device && gpu.partition) return model_of(gpu) + '/' + gpu.device_id();
    const bool by_hive = reach <= Reach::hive;
    const bool by_node = reach <= Reach::hive_and_numa_node || reach == Reach::numa_node;
    return fmt::format("{}/{}/{}", model_of(gpu), by_hive ? hive_of(gpu) : "",
                       by_node ? gpu.numa_node.value_or(-1) : 0);
}

std::vector<Gpus> neighbourhoods(const Gpus& gpus, const Snapshot& snapshot, Reach reach) {
    std::map<std::string, std::size_t> positions;
    std::vector<Gpus> groups;
    for (const int gpu : gpus) {
        const auto [entry, is_new] = positions.emplace(neighbourhood(snapshot.gpus[gpu], reach), groups.size());
        if (is_new) groups.emplace_back();
        groups[entry->second].push_back(gpu);
    }
    return groups;
}

/// The first `count`, taken from as few hives as possible.
Gpus from_fewest_hives(const Gpus& gpus, std::size_t count, const Snapshot& snapshot) {
    std::vector<Gpus> hives = neighbourhoods(gpus, snapshot, Reach::hive);
    std::ranges::stable_sort(hives, [](auto& left, auto& right) { return left.size() > right.size(); });
    Gpus chosen;
    for (const Gpus& hive : hives) chosen.insert(chosen.end(), hive.begin(), hive.end());
    chosen.resize(count);
    std::sort(chosen.begin(), chosen.end());
    return chosen;
}

/// `gpus` come best first. With `tightest`, the smallest group that suffices wins; without, the first.
std::optional<Gpus> closest_together(const Gpus& gpus, std::size_t count, const Snapshot& snapshot, bool tightest) {
    for (const Reach reach :
         {Reach::partitioned_device, Reach::hive_and_numa_node, Reach::hive, Reach::numa_node, Reach::anywhere}) {
        const std::vector<Gpus> groups = neighbourhoods(gpus, snapshot, reach);
        const Gpus* best = nullptr;
        for (const Gpus& group : groups) {
            if (group.size() >= count && (!best || (tightest && group.size() < best->size()))) best = &group;
        }
        if (best) return from_fewest_hives(*best, count, snapshot);
    }
    return std::nullopt;
}

} // namespace

Assessment assess(const Demand& demand, const Snapshot& snapshot, const config::Settings& settings) {
    using checks::Readiness;
    const auto unfit =
        objections_to(demand.count ? Readiness::fit : Readiness::working, snapshot, demand.candidates, settings);
    const auto not_idle = demand.count ? objections_to(Readiness::idle, snapshot, demand.candidates, settings)
                                       : checks::Objections(snapshot.gpus.size());
    const auto objection_to = [&](const Gpu& gpu) -> std::optional<std::string> {
        if (const auto& finding = unfit[gpu.index]) return describe_objection(gpu, *finding);
        if (demand.min_free_bytes) {
            // A partition's memory in use is the sum of its processes'.
            if (gpu.partition && !checks::compute_processes_known(snapshot, gpu, settings.checks.memory))
                return "processes cannot all be read";
            return objection_to_memory(gpu, *demand.min_free_bytes);
        }
        if (const auto& finding = not_idle[gpu.index]; finding && !demand.share)
            return describe_objection(gpu, *finding);
        return std::nullopt;
    };
    Assessment assessment;
    assessment.objections.resize(snapshot.gpus.size());
    assessment.grades.resize(snapshot.gpus.size(), Grade::in_use);
    for (const int index : demand.candidates) {
        const Gpu& gpu = snapshot.gpus[index];
        assessment.objections[index] = objection_to(gpu);
        if (!demand.count || not_idle[index]) continue;
        const bool has_leak = checks::unowned_memory(gpu, config::checks_for(settings, gpu).memory).has_value();
        assessment.grades[index] = gpu.shares_system_memory || has_leak ? Grade::second_choice : Grade::idle;
    }
    return assessment;
}

std::optional<Gpus> choose(const Demand& demand, const Snapshot& snapshot, const Assessment& assessment,
                           const Gpus& leased) {
    Gpus usable = demand.candidates;
    std::erase_if(usable,
                  [&](int gpu) { return (!demand.share && position_in(leased, gpu)) || assessment.objections[gpu]; });
    if (!demand.count) return usable == demand.candidates ? std::optional(usable) : std::nullopt;

    std::vector<Grade> grades = assessment.grades;
    for (const int gpu : leased) grades[gpu] = Grade::leased;
    const auto standing = [&](int gpu) {
        const std::uint64_t free = grades[gpu] == Grade::idle ? 0 : snapshot.gpus[gpu].memory_free_bytes().value_or(0);
        return std::tuple(grades[gpu], UINT64_MAX - free, gpu); // the roomiest first
    };
    std::sort(usable.begin(), usable.end(), [&](int left, int right) { return standing(left) < standing(right); });
    for (const Grade worst : {Grade::idle, Grade::second_choice, Grade::in_use, Grade::leased}) {
        Gpus good_enough = usable;
        std::erase_if(good_enough, [&](int gpu) { return grades[gpu] > worst; });
        if (auto chosen = closest_together(good_enough, *demand.count, snapshot, worst == Grade::idle)) return chosen;
    }
    return std::nullopt;
}

} // namespace gpuward::pin

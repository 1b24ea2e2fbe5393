#include "actions/pin/choice.hpp"

#include <algorithm>
#include <map>

#include "checks/checks.hpp"

namespace gpuward::pin {
namespace {

using visibility::position_in;

/// A GPU that the user named is refused only where it cannot work at all, so that bad memory can still be tested.
const checks::CheckList& deciding_checks(bool is_picked) {
    using Names = std::vector<std::string>;
    static const checks::CheckList named = *checks::find_checks(Names{"responsive", "fabric"});
    static const checks::CheckList picked = *checks::find_checks(Names{"responsive", "fabric", "ecc", "retired-pages"});
    return is_picked ? picked : named;
}

std::optional<std::string> objection_to_health(const Gpu& gpu, bool is_picked) {
    // That only warns, since it may end at any moment, but CUDA cannot start until it has.
    if (gpu.fabric_state.value_or("") == "in-progress") return "has not yet joined the NVLink fabric";
    Finding worst = checks::worst_finding(gpu, deciding_checks(is_picked));
    const bool is_readable = gpu.state == GpuState::active || gpu.state == GpuState::asleep;
    if (worst.verdict != Verdict::fail && (!is_picked || (worst.verdict != Verdict::unknown && is_readable)))
        return std::nullopt;
    if (is_readable) return std::move(worst.message);
    return fmt::format("cannot be read ({}): {}", name_of(gpu.state), worst.message);
}

/// NVIDIA's driver lists each GPU's processes apart, so one lost GPU says nothing about another whose memory adds up.
bool processes_are_known(const Gpu& gpu, const Snapshot& snapshot) {
    const auto& rest = gpu.memory_unattributed_bytes;
    const bool adds_up = rest ? *rest < GiB : gpu.memory_numa_node && rest.missing_as(Missing::unsupported);
    return snapshot.processes_complete || (gpu.vendor == Vendor::nvidia && gpu.state == GpuState::active && adds_up);
}

std::optional<std::string> objection_to_memory(const Gpu& gpu, std::uint64_t wanted) {
    // A sleeping GPU is not asked what is in use, and could not sleep if anything ran on it.
    const auto free = gpu.state == GpuState::asleep ? gpu.memory_total_bytes : gpu.memory_free_bytes();
    if (!free) return fmt::format("free memory cannot be read ({})", name_of(free.reason()));
    if (*free < wanted) return fmt::format("only {} free", format_bytes(*free));
    return std::nullopt;
}

/// For a GPU with no process on it.
bool may_hold_leaked_memory(const Gpu& gpu) {
    if (gpu.memory_numa_node) return false; // what is in use there is the kernel's cache
    const auto& used = gpu.memory_used_bytes;
    if (used) return *used > std::max(GiB, gpu.memory_total_bytes.value_or(0) / 10);
    return !used.missing_as(Missing::unsupported) && !used.missing_as(Missing::asleep);
}

/// From the best to the worst. The second choice is an idle GPU that may hold leaked memory, or an integrated one.
enum class Grade : std::uint8_t { idle, second_choice, in_use, leased };

Grade grade_of(int index, const Snapshot& snapshot, const Gpus& leased) {
    const Gpu& gpu = snapshot.gpus[index];
    if (position_in(leased, index)) return Grade::leased;
    if (!is_unused(index, snapshot)) return Grade::in_use;
    return may_hold_leaked_memory(gpu) || gpu.shares_system_memory ? Grade::second_choice : Grade::idle;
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
    std::stable_sort(hives.begin(), hives.end(), [](auto& left, auto& right) { return left.size() > right.size(); });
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

Needs health_needs(bool is_picked) {
    Needs needs = Needs::nothing;
    for (const checks::Check* check : deciding_checks(is_picked)) needs |= check->needs;
    return needs;
}

std::vector<const Process*> compute_processes_on(int gpu, const Snapshot& snapshot) {
    std::vector<const Process*> found;
    for (const Process& process : snapshot.processes) {
        const GpuUse* use = process.use_of(gpu);
        if (use && (use->compute || !use->graphics)) found.push_back(&process);
    }
    return found;
}

bool is_unused(int gpu, const Snapshot& snapshot) {
    return processes_are_known(snapshot.gpus[gpu], snapshot) && compute_processes_on(gpu, snapshot).empty();
}

std::optional<std::string> objection_to(int index, const Demand& demand, const Snapshot& snapshot) {
    const Gpu& gpu = snapshot.gpus[index];
    if (auto objection = objection_to_health(gpu, demand.count.has_value())) return objection;
    // A partition's memory in use is the sum of its processes'.
    const bool needs_processes = demand.min_free_bytes ? gpu.partition.has_value() : demand.count && !demand.share;
    if (needs_processes && !processes_are_known(gpu, snapshot)) return "processes cannot all be read";
    if (demand.min_free_bytes) return objection_to_memory(gpu, *demand.min_free_bytes);
    if (needs_processes && !is_unused(index, snapshot)) return "in use";
    return std::nullopt;
}

std::optional<Gpus> choose(const Demand& demand, const Snapshot& snapshot, const Gpus& leased) {
    Gpus usable = demand.candidates;
    std::erase_if(usable, [&](int gpu) {
        return (!demand.share && position_in(leased, gpu)) || objection_to(gpu, demand, snapshot);
    });
    if (!demand.count) return usable == demand.candidates ? std::optional(usable) : std::nullopt;

    std::vector<Grade> grades(snapshot.gpus.size());
    for (const int gpu : usable) grades[gpu] = grade_of(gpu, snapshot, leased);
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

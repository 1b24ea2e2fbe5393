#include "actions/pin/choice.hpp"

#include <algorithm>
#include <map>

namespace gpuward::pin {
namespace {

/// From the best to the worst. What a lease without --share will take is not known, so its GPU comes last.
enum class Grade : std::uint8_t { idle, second_choice, in_use, leased };

Grade grade_of(const Offer& offer) {
    if (!std::ranges::all_of(offer.leases, &Tenant::is_shared)) return Grade::leased;
    if (offer.not_idle || !offer.leases.empty()) return Grade::in_use;
    return offer.is_second_choice ? Grade::second_choice : Grade::idle;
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

std::optional<Gpus> choose(const Want& want, const Snapshot& snapshot, const Offers& offers) {
    Gpus usable = usable_gpus(want, offers);
    if (usable.size() < want.needed()) return std::nullopt;
    if (!want.count) return usable;

    const auto standing = [&](int gpu) {
        const Offer& offer = offers[gpu];
        const Grade grade = grade_of(offer);
        // Without --min-free nothing says how much a run will take, so those that share a GPU are counted.
        return std::tuple(grade, want.min_free_bytes ? 0 : offer.leases.size(),
                          grade == Grade::idle ? 0 : UINT64_MAX - offer.room.value_or(0), offer.leases.size(), gpu);
    };
    std::ranges::sort(usable, {}, standing);
    for (const Grade worst : {Grade::idle, Grade::second_choice, Grade::in_use, Grade::leased}) {
        Gpus good_enough = usable;
        std::erase_if(good_enough, [&](int gpu) { return grade_of(offers[gpu]) > worst; });
        if (auto chosen = closest_together(good_enough, *want.count, snapshot, worst == Grade::idle)) return chosen;
    }
    return std::nullopt;
}

} // namespace gpuward::pin

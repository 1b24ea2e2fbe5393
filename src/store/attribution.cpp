#include "store/attribution.hpp"

#include <algorithm>

#include "store/stretches.hpp"

namespace gpuward::store {
namespace {

struct Suspect {
    Holder holder;
    bool has_the_process = false;
    bool is_allocation = false;
    bool was_there_throughout = true;
};

void add_recorded_suspects(std::vector<Suspect>& suspects, const PastEvent& event, Database& database) {
    // A stretch that a dead monitor left open says nothing of the time after it.
    const WallTime stale_before = shifted(event.since, -std::chrono::minutes(2));
    for (Stretch& stretch : stretches_between(database, event.since, shifted(event.time, unknown_start_within))) {
        if (stretch.is_open && !is_kept_by_hooks(stretch) && stretch.end < stale_before) continue;
        if (stretch.is_open) suppose_start(stretch);
        if (stretch.start > event.time) continue;
        if (!event.device.empty() && !stretch.is_on_device(event.device, event.since, event.time)) continue;
        // A counter may have risen before this one came, or after it left.
        const bool was_there_throughout =
            stretch.start <= event.since && (stretch.is_open || stretch.gone_by >= event.time);
        suspects.push_back({stretch.holder(), std::ranges::count(stretch.pids, event.pid) > 0, stretch.is_allocation,
                            was_there_throughout});
    }
}

void add_living_suspects(std::vector<Suspect>& suspects, const PastEvent& event, const std::string& process_name,
                         const Snapshot& snapshot, const std::vector<Process>& processes) {
    for (const Process& process : processes) {
        const auto is_there = [&](const GpuUse& use) {
            return event.device.empty() || snapshot.gpus[use.gpu].device_id() == event.device;
        };
        if (process.owner.unknown || std::ranges::none_of(process.gpus, is_there)) continue;
        const bool was_alive = process.age_s && shifted(snapshot.time, -Seconds(*process.age_s)) <= event.since;
        const bool is_named = process.pid == event.pid && (was_alive || process.name == Reading(process_name));
        if (is_named || was_alive) suspects.push_back({Holder::of(process.owner, user_of(process)), is_named});
    }
}

} // namespace

Holder holder_befallen(const PastEvent& event, const std::string& process_name, Database* database,
                       const Snapshot& snapshot, const std::vector<Process>& processes) {
    std::vector<Suspect> suspects;
    if (database != nullptr) add_recorded_suspects(suspects, event, *database);
    add_living_suspects(suspects, event, process_name, snapshot, processes);

    const bool is_claimed = !event.holder.name.empty();
    for (const Suspect& suspect : suspects) {
        if (is_claimed ? suspect.holder.is(event.holder) : suspect.has_the_process) return suspect.holder;
    }
    if (std::ranges::none_of(suspects, &Suspect::was_there_throughout) || is_claimed || event.device.empty()) return {};
    const auto is_the_first = [&](const Suspect& suspect) { return suspect.holder.is(suspects.front().holder); };
    // A process that no sample saw could be anybody's, unless the GPU was allocated.
    const bool could_be_a_strangers = event.pid != 0 && std::ranges::none_of(suspects, &Suspect::is_allocation);
    return std::ranges::all_of(suspects, is_the_first) && !could_be_a_strangers ? suspects.front().holder : Holder();
}

} // namespace gpuward::store

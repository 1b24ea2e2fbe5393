#include "export/allocated_gpus.hpp"

#include <algorithm>
#include <map>

#include "base/safe_text.hpp"
#include "checks/occupants.hpp"

namespace gpuward::exporter {
namespace {

/// In rising order, so that the highest of several counts.
enum class Presence : std::uint8_t { absent, unknown, present };

Presence present_if(bool is_there) {
    return is_there ? Presence::present : Presence::absent;
}

/// Whether the process is one of those for which the allocation was made.
Presence presence_in(const Process& process, const Allocation& allocation) {
    const Workload given = Workload::of(allocation.owner);
    if (!given.trusted) {
        const std::string user = user_of(process);
        return user.empty() || allocation.user.empty() ? Presence::unknown : present_if(user == allocation.user);
    }
    if (process.owner.unknown) return Presence::unknown;
    if (given.kind == WorkloadKind::pod) return present_if(process.owner.pod_uid == given.id);
    if (given.kind == WorkloadKind::container) return present_if(process.owner.container_id == given.id);
    const Workload own = Workload::of(process.owner);
    if (own.is_job(given.id) || own.is_job(given.sluid)) return Presence::present;
    // A job known only by its number cannot be compared with one known only by its SLUID.
    const bool can_compare =
        (!own.job_number().empty() && !given.job_number().empty()) || (!own.sluid.empty() && !given.sluid.empty());
    return own.is_trusted_job() && !can_compare ? Presence::unknown : Presence::absent;
}

Presence presence_on(const Snapshot& snapshot, int gpu, const Allocation& allocation) {
    const GpuState state = snapshot.gpus[gpu].state;
    const bool sees_all = (state == GpuState::active || state == GpuState::asleep) &&
                          checks::lists_all_that_matter(snapshot, snapshot.gpus[gpu], {});
    Presence presence = sees_all ? Presence::absent : Presence::unknown;
    for (const Process& process : snapshot.processes) {
        if (process.alive != false && process.use_of(gpu) != nullptr)
            presence = std::max(presence, presence_in(process, allocation));
    }
    return presence;
}

std::vector<Label> allocation_labels(const Allocation& allocation) {
    const Ownership& owner = allocation.owner;
    std::vector<Label> labels{{"source", std::string(name_of(allocation.source))},
                              {"slurm_job", Workload::of(owner).job_id()},
                              {"namespace", owner.pod_namespace},
                              {"pod", owner.pod_name},
                              {"pod_uid", owner.pod_uid},
                              {"user", allocation.user}};
    for (Label& label : labels) label.value = valid_utf8(label.value);
    return labels;
}

} // namespace

std::vector<AllocatedGpu> allocated_gpus(const timeline::Sample& sample) {
    const Snapshot& snapshot = sample.snapshot();
    std::map<std::pair<int, std::vector<Label>>, Presence> series;
    for (const Allocation& allocation : snapshot.allocations) {
        const std::vector<Label> labels = allocation_labels(allocation);
        for (const int gpu : allocation.gpus) {
            if (!std::ranges::binary_search(sample.gpus, gpu)) continue;
            Presence& presence = series[{gpu, labels}];
            presence = std::max(presence, presence_on(snapshot, gpu, allocation));
        }
    }
    std::vector<AllocatedGpu> allocated;
    for (const auto& [key, presence] : series) {
        allocated.push_back({&snapshot.gpus[key.first], key.second, std::nullopt});
        if (presence != Presence::unknown) allocated.back().unused = presence == Presence::absent;
    }
    return allocated;
}

} // namespace gpuward::exporter

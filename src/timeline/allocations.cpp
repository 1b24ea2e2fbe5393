#include "timeline/allocations.hpp"

#include <algorithm>

#include "base/lists.hpp"

namespace gpuward::timeline {
namespace {

/// One for each holder, so that a GPU that it has leased twice counts once.
std::vector<Stretch> allocations_in(const Sample& sample) {
    std::vector<Stretch> found;
    for (const Allocation& allocation : sample.snapshot().allocations) {
        const Holder holder = Holder::of(allocation.owner, allocation.user);
        if (holder.kind == WorkloadKind::slurm_job || holder.name.empty()) continue;
        auto own = std::ranges::find_if(found, [&](const Stretch& other) { return other.holder().is(holder); });
        if (own == found.end()) own = found.insert(own, {.is_allocation = true, .owner = allocation.owner});
        if (own->users.empty() && !allocation.user.empty()) own->users = {allocation.user};
        for (const int index : allocation.gpus) {
            const std::string id = sample.snapshot().gpus[index].id();
            if (std::ranges::binary_search(sample.gpus, index) && std::ranges::count(own->holds, id, &GpuHold::id) == 0)
                own->holds.push_back({id, sample.time});
        }
    }
    std::erase_if(found, [](const Stretch& stretch) { return stretch.holds.empty(); });
    return found;
}

} // namespace

std::vector<Stretch> AllocationWatch::observe(const Sample& sample) {
    std::vector<Stretch> closed = sample.clock_was_set ? close_all() : std::vector<Stretch>();
    std::vector<Stretch> present = allocations_in(sample);
    const bool sees_all = sample.snapshot().allocations_complete && sample.snapshot().gpus_complete;
    for (Stretch& known : std::exchange(open_, {})) {
        const auto now =
            std::ranges::find_if(present, [&](const Stretch& one) { return one.holder().is(known.holder()); });
        const bool is_there = now != present.end();
        if (is_there) extend_allocation(known, sample.time);
        if (is_there ? now->ids() == known.ids() : !sees_all) {
            if (is_there) present.erase(now);
            open_.push_back(std::move(known));
            continue;
        }
        known.finished = true;
        known.gone_by = sample.time;
        closed.push_back(std::move(known));
    }
    for (Stretch& fresh : present) {
        fresh.id = new_stretch_id(sample.time);
        fresh.start = sample.time;
        fresh.seen_from_start = has_seen_all_;
        extend_allocation(fresh, sample.time);
        open_.push_back(std::move(fresh));
    }
    has_seen_all_ = sees_all;
    return closed;
}

std::vector<Stretch> AllocationWatch::close_all() {
    has_seen_all_ = false;
    return std::exchange(open_, {});
}

} // namespace gpuward::timeline

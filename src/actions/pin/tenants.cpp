#include "actions/pin/tenants.hpp"

#include <algorithm>
#include <map>

namespace gpuward::pin {
namespace {

using sources::LeaseHolder;

/// The position of the lease that each process belongs to.
class LeaseFinder {
public:
    LeaseFinder(const BoardView& view, const sources::LiveProcesses& processes) : processes_(processes) {
        for (std::size_t at = 0; at < view.holders.size(); ++at) {
            const LeaseHolder& holder = view.holders[at];
            if (holder.note) by_tag_.emplace(holder.note->tag(), at);
            by_pid_[holder.pid] = at;
        }
    }

    std::optional<std::size_t> lease_of(const Process& process) const {
        if (!process.local_pid || process.alive == false) return std::nullopt;
        const auto tag = processes_.tag(*process.local_pid);
        if (const auto found = by_tag_.find(tag.value_or(0)); found != by_tag_.end()) return found->second;
        for (const int pid : processes_.lineage(*process.local_pid)) {
            if (const auto found = by_pid_.find(pid); found != by_pid_.end()) return found->second;
        }
        return std::nullopt;
    }

private:
    const sources::LiveProcesses& processes_;
    std::map<std::uint64_t, std::size_t> by_tag_;
    std::map<int, std::size_t> by_pid_;
};

struct PromiseAndUse {
    std::uint64_t promised = 0;
    std::uint64_t used = 0;
};

/// What one lease, with all that are nested in it, has of one memory. Those draw on its promise as far as that goes.
struct MemoryShare {
    PromiseAndUse outer, nested;

    PromiseAndUse& part_of(const LeaseHolder& holder) { return holder.note && holder.note->outermost ? nested : outer; }
    std::uint64_t used() const { return outer.used + nested.used; }
    std::uint64_t bytes() const {
        return std::max(outer.promised, outer.used + std::max(nested.promised, nested.used));
    }
};

struct MemoryUse {
    std::map<std::uint64_t, MemoryShare> shares;
    std::uint64_t by_processes = 0;
};

/// Leases that are nested beside ours each count for themselves.
std::uint64_t share_key(const LeaseHolder& holder, const BoardView& view) {
    return holder.note && holder.family() != view.family ? holder.family() : sources::note_slots + holder.key;
}

Seconds age_of(const LeaseHolder& holder) {
    return holder.note ? Seconds(sources::seconds_since(holder.note->since)) : Seconds::max();
}

/// Within a lease, those that share its GPU from outside are no obstacle.
void add_leases(Offers& offers, const BoardView& view, std::map<int, MemoryUse>& pools) {
    std::vector<bool> is_ours(offers.size());
    for (std::size_t at = 0; at < view.holders.size(); ++at) {
        for (const int gpu : view.holders[at].gpus) is_ours[gpu] = is_ours[gpu] || view.encloses_us[at];
    }
    for (std::size_t at = 0; at < view.holders.size(); ++at) {
        const LeaseHolder& holder = view.holders[at];
        for (const int gpu : holder.gpus) {
            if (view.encloses_us[at]) {
                if (holder.is_shared() && holder.note && holder.note->memory_bytes)
                    offers[gpu].ceiling =
                        std::min(offers[gpu].ceiling.value_or(UINT64_MAX), *holder.note->memory_bytes);
                continue;
            }
            MemoryShare& share = pools[offers[gpu].pool].shares[share_key(holder, view)];
            if (holder.note) share.part_of(holder).promised += holder.note->memory_bytes.value_or(0);
            if (!is_ours[gpu] || holder.family() == view.family)
                offers[gpu].leases.push_back({at, holder.is_shared(), age_of(holder)});
        }
    }
}

void add_processes(Offers& offers, const Snapshot& snapshot, const BoardView& view,
                   const sources::LiveProcesses& processes, std::map<int, MemoryUse>& pools) {
    const LeaseFinder finder(view, processes);
    for (const Process& process : snapshot.processes) {
        const bool is_beside_lease =
            std::ranges::any_of(process.gpus, [&](const GpuUse& use) { return pools.contains(offers[use.gpu].pool); });
        const auto lease = is_beside_lease ? finder.lease_of(process) : std::nullopt;
        for (const GpuUse& use : process.gpus) {
            Offer& offer = offers[use.gpu];
            if (const auto pool = pools.find(offer.pool); pool != pools.end()) {
                pool->second.by_processes += use.own_bytes();
                const auto share =
                    lease ? pool->second.shares.find(share_key(view.holders[*lease], view)) : pool->second.shares.end();
                if (share != pool->second.shares.end()) {
                    share->second.part_of(view.holders[*lease]).used += use.own_bytes();
                    continue;
                }
            }
            // An excused daemon or a desktop is old, and says nothing of how long the GPU has been taken.
            if (!use.compute || use.own_bytes() < GiB) continue;
            offer.outsiders.are_there = true;
            if (process.age_s) offer.outsiders.age = std::max(offer.outsiders.age, Seconds(*process.age_s));
        }
    }
}

void count_memory(Offer& offer, const BoardView& view, const MemoryUse& pool) {
    std::uint64_t unspent = 0;
    for (const auto& [key, share] : pool.shares) unspent += share.bytes() - share.used();
    // The device's figure and the processes' are read at different moments, between which a process may have grown.
    const std::uint64_t used =
        std::max(offer.capacity - std::min(offer.capacity, offer.room.value_or(0)), pool.by_processes);
    if (offer.room) offer.room = offer.capacity - std::min(offer.capacity, used + unspent);
    offer.outsiders.bytes = used + unspent;
    auto uncounted = pool.shares;
    for (Tenant& lease : offer.leases) {
        const auto share = uncounted.extract(share_key(view.holders[lease.holder], view));
        if (!share) continue;
        lease.promised_bytes = std::max(share.mapped().outer.promised, share.mapped().nested.promised);
        lease.bytes = share.mapped().bytes();
        offer.outsiders.bytes -= std::min(offer.outsiders.bytes, lease.bytes);
    }
    // Nested runs do not queue behind those outside, so they must not take what those wait for.
    if (!offer.ceiling || !offer.room) return;
    std::uint64_t left = *offer.ceiling;
    for (const Tenant& sibling : offer.leases) left -= std::min(left, sibling.bytes);
    offer.room = std::min(*offer.room, left);
}

void add_ages(Offer& offer, std::string_view gpu_id, const BoardView& view) {
    const std::uint32_t hash = sources::Sighting::hash_of(gpu_id);
    for (const sources::Sighting& sighting : view.sightings) {
        if (sighting.gpu_hash != hash) continue;
        Seconds& age = sighting.is_unfit ? offer.unfit_for : offer.outsiders.age;
        age = std::max(age, Seconds(sources::seconds_since(sighting.since)));
    }
    if (offer.leases.empty() || offer.has_leak) offer.outsiders.are_there = true;
    if (!offer.not_idle) offer.outsiders.are_there = false;
    // What an idle GPU has in use is its driver's, or an excused daemon's.
    if (!offer.not_idle && offer.leases.empty()) offer.outsiders.age = Seconds::max();
    // What cannot be traced on a leased GPU is most likely its leases'.
    if (offer.outsiders.age > Seconds(0)) return;
    for (const Tenant& lease : offer.leases) offer.outsiders.age = std::max(offer.outsiders.age, lease.age);
}

} // namespace

void add_tenants(Offers& offers, const Snapshot& snapshot, const BoardView& view,
                 const sources::LiveProcesses& processes) {
    std::map<int, MemoryUse> pools;
    add_leases(offers, view, pools);
    add_processes(offers, snapshot, view, processes, pools);
    for (const Gpu& gpu : snapshot.gpus) {
        Offer& offer = offers[gpu.index];
        count_memory(offer, view, pools[offer.pool]);
        add_ages(offer, view.sightings.empty() ? "" : gpu.id(), view);
    }
    for (const int gpu : view.being_leased) offers[gpu].is_being_leased = true;
}

} // namespace gpuward::pin

#include "os/worker.hpp"
#include "sources/allocations/allocations.hpp"
#include "sources/leases/live_processes.hpp"
#include "sources/processes/names.hpp"

namespace gpuward::sources {
namespace {

constexpr Seconds lease_owner_timeout{1};

std::vector<Allocation> allocations_of_leases(const std::vector<Lease>& leases, const os::Folder& root) {
    const LiveProcesses processes;
    std::optional<PodNames> pods;
    std::vector<Allocation> allocations;
    for (const Lease& lease : leases) {
        Ownership owner = lease.pid ? processes.owner(*lease.pid) : Ownership{.unknown = Missing::denied};
        if (owner.unknown == Missing::gone) continue;
        if (!owner.pod_uid.empty() && !pods) pods = read_pod_names(root);
        if (pods) name_pod(owner, *pods);
        const std::string user = lease.user.value_or(lease.uid ? std::to_string(*lease.uid) : "");
        allocations.push_back({AllocationSource::lease, std::move(owner), user, lease.gpus});
    }
    return allocations;
}

} // namespace

void add_lease_allocations(Snapshot& snapshot, os::TaskPool& pool, const Round& round) {
    if (!round.wants(Needs::allocation_records) || snapshot.leases.empty()) return;
    os::ask_for_more_time();
    const auto found = pool.read_in_time(
        "lease owners", lease_owner_timeout, round.request().single_thread,
        [leases = snapshot.leases, root = round.root()] { return allocations_of_leases(leases, root); });
    if (found) {
        snapshot.allocations.insert(snapshot.allocations.end(), found->begin(), found->end());
    } else {
        snapshot.allocations_complete = false;
        snapshot.notes.emplace_back("leases are not counted as allocations: reading their holders took too long");
    }
}

} // namespace gpuward::sources

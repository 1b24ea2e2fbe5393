#include "actions/audit/given_gpus.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "sources/leases/live_processes.hpp"
#include "sources/process_view.hpp"
#include "visibility/layers.hpp"

namespace gpuward::audit {
namespace {

GivenGpus visible_under(const visibility::Machine& machine, const Environment& environment) {
    visibility::Layers layers = visibility::work_out_layers(machine, environment);
    // Where CUDA's own order decides which GPUs a list picks, it could be any of them.
    if (!layers.cuda_set_known) layers.cuda = layers.cuda_access;
    GivenGpus given;
    for (const int gpu : layers.own_set()) {
        given.visible.push_back({gpu, machine[gpu].id, visibility::position_in(layers.hip, gpu),
                                 layers.cuda_order_known ? visibility::position_in(layers.cuda, gpu) : std::nullopt});
    }
    given.are_chosen =
        layers.cuda_set_known && (given.visible.size() < machine.devices.size() || machine.devices.size() == 1);
    return given;
}

/// Slurm has numbers of its own for GPUs, so only their count is compared.
bool slurm_granted(std::size_t count, const Environment& environment) {
    auto list = find_variable(environment, "SLURM_STEP_GPUS");
    if (!list) list = find_variable(environment, "SLURM_JOB_GPUS");
    return list && count <= split(*list, ',').size();
}

std::vector<std::string> ids_leased_to_us(const Snapshot& snapshot) {
    if (snapshot.leases.empty()) return {};
    const std::vector<int> lineage = sources::LiveProcesses().lineage(::getpid());
    std::vector<int> gpus;
    for (const Lease& lease : snapshot.leases) {
        if (lease.pid && std::ranges::count(lineage, *lease.pid) > 0)
            gpus.insert(gpus.end(), lease.gpus.begin(), lease.gpus.end());
    }
    return ids_of(snapshot, gpus);
}

} // namespace

GivenGpus gpus_of_next_child(const Snapshot& snapshot, const os::Folder& root, const Result<Snapshot>& with_leases) {
    const Environment environment = own_environment();
    GivenGpus given = visible_under(sources::describe_machine(snapshot, root), environment);
    if (slurm_granted(given.visible.size(), environment)) {
        given.allocated_ids = mapped(given.visible, &VisibleGpu::id);
    } else if (with_leases) {
        given.allocated_ids = ids_leased_to_us(*with_leases);
    }
    return given;
}

GivenGpus gpus_of_process(const Snapshot& snapshot, const os::Folder& root, int pid, Seconds timeout) {
    const auto process = sources::view_process(snapshot, root, pid, timeout);
    if (!process || !process->view.variables) return {};
    return visible_under(process->view.machine, *process->view.variables);
}

} // namespace gpuward::audit

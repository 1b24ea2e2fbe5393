#include "sources/request.hpp"

#include "base/environment.hpp"
#include "model/gpu_fields.hpp"
#include "model/selector.hpp"
#include "sources/runtime_view.hpp"

namespace gpuward::sources {

GpuNeeds::GpuNeeds(const Request& request, std::vector<Gpu> listed, const os::Folder& root)
    : of_chosen_(request.needs), of_others_((request.needs & request.needs_of_others) | for_listing(request)) {
    Snapshot snapshot;
    snapshot.gpus = std::move(listed);
    if (selector_needs(request.gpus) != Needs::nothing) number_for_runtimes(snapshot, root, own_environment());
    const auto indexes = select_gpus(request.gpus, snapshot.gpus);
    if (!indexes) return;
    chosen_ids_.emplace();
    for (const int index : *indexes) chosen_ids_->insert(snapshot.gpus[index].id());
}

Needs GpuNeeds::for_listing(const Request& request) {
    return request.needs & Needs::runtime_index;
}

Needs GpuNeeds::of(const GpuIdentity& gpu) const {
    if (is_chosen(gpu)) return of_chosen_;
    if (gpu.source != GpuSource::nvml) return of_others_;
    // NVML lists processes one GPU at a time, and a process's total and its stray uses depend on all of them. The
    // lanes between two GPUs through a switch depend on the links of both.
    return of_others_ | (of_chosen_ & (all_process_needs | Needs::topology));
}

Needs GpuNeeds::of_device(std::span<const Gpu> gpus) const {
    Needs needs = Needs::nothing;
    for (const Gpu& gpu : gpus) needs |= of(gpu);
    return needs;
}

void GpuNeeds::mark_left_out(Gpu& gpu) const {
    if (is_chosen(gpu)) return;
    mark_unread(gpu, without(all_gpu_needs, of(gpu)), Missing::unread);
    if (!wants_any(of(gpu), Needs::topology)) gpu.peers = Missing::unread;
}

} // namespace gpuward::sources

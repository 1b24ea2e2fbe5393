#include "compat/nvidia_smi/callers_gpus.hpp"

#include <algorithm>
#include <cerrno>

#include "base/lists.hpp"
#include "model/attribution.hpp"
#include "visibility/layers.hpp"
#include "visibility/lists.hpp"

namespace gpuward::nvidia_smi {
namespace {

using visibility::FileAccess;
using visibility::Gpus;
using visibility::Machine;
using visibility::position_in;
using visibility::Stack;

/// Both runtimes read CUDA_VISIBLE_DEVICES and count from 0, so one list can be right for only one of them.
bool lists_nvidias(const Machine& machine, const visibility::Layers& layers) {
    const bool is_pinned_to_rocm = layers.cuda.empty() && !layers.hip.empty();
    return !machine.all_of(Stack::cuda).empty() && !is_pinned_to_rocm;
}

/// Its code is that of the nearest failure that nvidia-smi has.
Error why_rocr_leaves_none(const Snapshot& snapshot, const Machine& machine) {
    if (!snapshot.gpus_complete) return {"the driver did not say which GPUs ROCr has", ENXIO};
    const auto any_control = [&](FileAccess access) {
        return std::ranges::count(machine.rocm_controls, access, &visibility::DeviceFile::access) > 0;
    };
    const bool is_refused = any_control(FileAccess::no_permission) || any_control(FileAccess::forbidden) ||
                            std::ranges::any_of(machine.all_of(Stack::rocm), [&](int gpu) {
                                return machine[gpu].file.access == FileAccess::no_permission;
                            });
    const int code = any_control(FileAccess::absent) ? ENXIO : is_refused ? EACCES : ENODEV;
    return {"ROCr leaves this process no GPU; `gpuward visible` says why", code};
}

/// HIP takes a UUID that several partitions share for the first of them. With a suffix, the others' select nothing
/// in place of a neighbour, and still tell rows apart.
void mark_shared_uuids(Snapshot& snapshot, const Machine& machine, const Gpus& listed) {
    for (const int index : listed) {
        Gpu& gpu = snapshot.gpus[index];
        if (!gpu.uuid) continue;
        const Gpus selected = visibility::filter_as_hip(*gpu.uuid, machine, listed).kept;
        if (!selected.empty() && selected.front() != index)
            gpu.uuid = fmt::format("{}-{}", *gpu.uuid, gpu.partition.value_or(index));
    }
}

void renumber_uses(Process& process, const Gpus& listed) {
    // A stray is shown with the number of its main GPU, which has none if it is left out.
    const bool keeps_main_gpu = position_in(listed, main_gpu(process).value_or(-1)).has_value();
    for (GpuUse& use : process.gpus) {
        use.gpu = position_in(listed, use.gpu).value_or(-1);
        use.stray = use.stray && keeps_main_gpu;
    }
    std::erase_if(process.gpus, [](const GpuUse& use) { return use.gpu < 0; });
}

Snapshot renumbered(Snapshot snapshot, const Gpus& listed) {
    snapshot.gpus = mapped(listed, [&](int index) { return std::move(snapshot.gpus[index]); });
    for (std::size_t i = 0; i < listed.size(); ++i) snapshot.gpus[i].index = static_cast<int>(i);
    for (Process& process : snapshot.processes) renumber_uses(process, listed);
    std::erase_if(snapshot.processes, [](const Process& process) { return process.gpus.empty(); });
    for (Lease& lease : snapshot.leases) {
        for (int& gpu : lease.gpus) gpu = position_in(listed, gpu).value_or(-1);
        std::erase(lease.gpus, -1);
    }
    return snapshot;
}

} // namespace

Result<Snapshot> with_callers_gpus(Snapshot snapshot, const Machine& machine, const Environment& environment) {
    if (snapshot.gpus.empty()) return snapshot;
    snapshot.notes.clear();
    const visibility::Layers layers = visibility::work_out_layers(machine, environment);
    if (lists_nvidias(machine, layers)) return renumbered(std::move(snapshot), machine.all_of(Stack::cuda));
    // HIP's own variable is left aside, since an index that is put there replaces its present value.
    if (layers.rocr.empty()) return Failure(why_rocr_leaves_none(snapshot, machine));
    const auto lacks_node = [&](int gpu) { return !machine[gpu].kfd_node; };
    if (layers.rocm_access.size() > 1 && std::ranges::any_of(layers.rocm_access, lacks_node))
        snapshot.notes.emplace_back("KFD's order of the GPUs is not known, so these indexes may not be HIP's");
    mark_shared_uuids(snapshot, machine, layers.rocr);
    return renumbered(std::move(snapshot), layers.rocr);
}

} // namespace gpuward::nvidia_smi

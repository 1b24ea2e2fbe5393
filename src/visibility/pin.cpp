#include "visibility/pin.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "visibility/lists.hpp"

namespace gpuward::visibility {
namespace {

Gpus of_stack(const Machine& machine, Gpus gpus, Stack stack) {
    std::erase_if(gpus, [&](int gpu) { return machine[gpu].stack != stack; });
    return gpus;
}

std::string uuid_list(const Machine& machine, const Gpus& chosen) {
    std::vector<std::string> uuids;
    for (const int gpu : chosen) uuids.push_back(machine[gpu].uuid);
    return join(uuids, ",");
}

/// UUIDs stay right if the child's device access changes, so they are used wherever ROCr can tell them apart.
/// Hygon's GPUs get numbers, because it is not known whether their runtime accepts UUIDs.
std::string rocr_list(const Machine& machine, const Gpus& chosen, bool prefer_numbers) {
    const Gpus reachable = machine.reachable(Stack::rocm);
    const auto known_by_uuid = [&](int gpu) {
        return !machine[gpu].hygon && machine[gpu].uuid.size() == 20 &&
               filter_as_rocr(machine[gpu].uuid, machine, reachable).kept == Gpus{gpu};
    };
    if (!prefer_numbers && std::ranges::all_of(chosen, known_by_uuid)) return uuid_list(machine, chosen);
    return positions_text(chosen, reachable);
}

} // namespace

Changes pin(const Machine& machine, const Gpus& chosen, PinStyle style) {
    if (chosen.empty()) return {{rocr_variable, ""}, {hip_variable, ""}, {cuda_variable, ""}, {ordinal_variable, {}}};
    const Gpus on_rocm = of_stack(machine, chosen, Stack::rocm);
    const Gpus on_cuda = of_stack(machine, chosen, Stack::cuda);
    const bool has_nvidia = !machine.reachable(Stack::cuda).empty();

    Change rocr{rocr_variable}, hip{hip_variable}, cuda{cuda_variable};
    if (on_rocm.empty()) {
        if (!machine.all_of(Stack::rocm).empty()) rocr.value = "";
    } else if (style == PinStyle::hip) {
        hip.value = positions_text(on_rocm, machine.reachable(Stack::rocm));
    } else {
        rocr.value = rocr_list(machine, on_rocm, style == PinStyle::index);
        // With no list of its own, HIP would obey the one meant for NVIDIA.
        if (style == PinStyle::both || has_nvidia) hip.value = positions_text(on_rocm, on_rocm);
    }
    if (has_nvidia) cuda.value = cuda_list(machine, on_cuda, style == PinStyle::index);

    Changes changes{rocr, hip, cuda, {ordinal_variable}};
    if (!on_cuda.empty()) changes.push_back({order_variable, "PCI_BUS_ID"});
    return changes;
}

std::string cuda_list(const Machine& machine, const Gpus& chosen, bool prefer_numbers) {
    const auto any = [&](auto holds) { return std::ranges::any_of(chosen, holds); };
    const bool lacks_uuid = any([&](int gpu) { return machine[gpu].uuid.empty(); });
    const bool has_instance = any([&](int gpu) { return machine[gpu].is_mig(); });
    if (!lacks_uuid && (has_instance || !prefer_numbers)) return uuid_list(machine, chosen);
    return positions_text(chosen, cuda_numbered(machine, machine.reachable(Stack::cuda)));
}

Machine keeping_only(Machine machine, const Gpus& kept, Stack stack) {
    for (const int gpu : machine.all_of(stack)) {
        machine.devices[static_cast<std::size_t>(gpu)].file.access =
            position_in(kept, gpu) ? FileAccess::open : FileAccess::absent;
    }
    return machine;
}

} // namespace gpuward::visibility

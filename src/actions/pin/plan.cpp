#include "actions/pin/plan.hpp"

#include <algorithm>
#include <set>

#include "visibility/layers.hpp"

namespace gpuward::pin {
namespace {

using visibility::Stack;

void plan_binding(PinPlan& plan, const Gpus& chosen, const Snapshot& snapshot) {
    std::set<int> cpus, nodes;
    for (const int index : chosen) {
        const Gpu& gpu = snapshot.gpus[index];
        const auto local = parse_number_list(gpu.local_cpus.value_or("")).value_or(std::vector<int>());
        if (local.empty()) plan.warnings.push_back(fmt::format("--bind: the CPUs near GPU {} are not known", index));
        cpus.insert(local.begin(), local.end());
        if (gpu.numa_node.value_or(-1) >= 0) nodes.insert(*gpu.numa_node);
    }
    plan.cpus.assign(cpus.begin(), cpus.end());
    plan.numa_nodes.assign(nodes.begin(), nodes.end());
}

void plan_isolation(PinPlan& plan, const Gpus& visible, const visibility::Machine& machine) {
    for (const int gpu : machine.all_of(Stack::rocm)) {
        const visibility::DeviceFile& file = machine[gpu].file;
        if (visibility::position_in(visible, gpu) || file.path.empty()) continue;
        if (file.access != visibility::FileAccess::absent) plan.hidden_files.push_back(file.path);
    }
    if (!machine.all_of(Stack::cuda).empty()) {
        plan.warnings.emplace_back("--isolate hides render nodes; NVIDIA's GPUs are hidden by the variables alone");
    }
}

/// A vendor's program may give neither KFD's order nor UUIDs, and a number may then name another GPU.
bool rests_on_guessed_order(const PinPlan& plan, const Gpus& visible, const visibility::Machine& machine) {
    const Gpus reachable = machine.reachable(Stack::rocm);
    const auto is_rocm = [&](int gpu) { return machine[gpu].stack == Stack::rocm; };
    const auto lacks_node = [&](int gpu) { return !machine[gpu].kfd_node; };
    const auto by_uuid = [](const visibility::Change& change) {
        return change.name != "CUDA_VISIBLE_DEVICES" && change.value && change.value->starts_with("GPU-");
    };
    return reachable.size() > 1 && std::ranges::any_of(visible, is_rocm) &&
           std::ranges::any_of(reachable, lacks_node) && std::ranges::none_of(plan.variables, by_uuid);
}

} // namespace

PinPlan make_plan(const PinRequest& request, const Demand& demand, const Gpus& chosen, const Snapshot& snapshot,
                  const visibility::Machine& machine, const Environment& environment) {
    PinPlan plan{.shared = demand.share, .rank = demand.rank};
    Gpus visible = chosen;
    visible.insert(visible.end(), demand.peers.begin(), demand.peers.end());
    for (const int gpu : visible) {
        plan.gpus.push_back({gpu, machine[gpu].id, machine[gpu].name, plan.gpus.size() < chosen.size()});
    }
    if (request.bind) plan_binding(plan, chosen, snapshot);
    if (request.isolate) plan_isolation(plan, visible, machine);

    const visibility::Machine as_found =
        plan.hidden_files.empty() ? machine : visibility::keeping_only(machine, visible, Stack::rocm);
    plan.variables = visibility::pin(as_found, visible, request.style);
    if (!request.for_container && rests_on_guessed_order(plan, visible, as_found)) {
        plan.warnings.emplace_back(
            "KFD's topology could not be read, so this pin assumes that the runtime counts in PCI order");
    }
    // Paddle's launcher tells each rank its device's number, which is now 0.
    constexpr std::string_view paddle_device = "FLAGS_selected_gpus";
    if (demand.rank && environment.contains(paddle_device)) plan.variables.push_back({paddle_device, "0"});

    const auto layers = visibility::work_out_layers(as_found, visibility::with_changes({}, plan.variables));
    const auto is_nvidia = [&](int gpu) { return machine[gpu].stack == Stack::cuda; };
    if (std::ssize(layers.cuda) < std::ranges::count_if(visible, is_nvidia) && !request.for_container) {
        plan.warnings.push_back(fmt::format("CUDA limits the MIG instances of one process, which will see only {}",
                                            visibility::gpus_text(layers.cuda)));
    }
    return plan;
}

} // namespace gpuward::pin

#include "visibility/layers.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "visibility/lists.hpp"
#include "visibility/variables.hpp"

namespace gpuward::visibility {
namespace {

constexpr int first_driver_with_several_instances = 570;

Gpus after_hip_list(const Machine& machine, const Environment& environment, std::string_view name, const Gpus& rocr) {
    const auto value = prepared_for_hip(environment, name);
    return value ? filter_as_hip(*value, machine, rocr).kept : rocr;
}

void add_rocm_layers(Layers& layers, const Machine& machine, const Environment& environment) {
    if (!machine.controls_open(Stack::rocm)) return;
    layers.rocm_access = machine.reachable(Stack::rocm);
    const auto stops_rocr = [](const RuntimeGpu& device) {
        return device.stack == Stack::rocm && device.file.access == FileAccess::no_permission;
    };
    if (std::ranges::any_of(machine.devices, stops_rocr)) return;
    if (override_is_malformed(environment)) return;

    const auto value = find_variable(environment, rocr_variable);
    layers.rocr = value ? filter_as_rocr(*value, machine, layers.rocm_access).kept : layers.rocm_access;
    layers.hip = after_hip_list(machine, environment, variable_for_hip(environment), layers.rocr);
    layers.opencl = after_hip_list(machine, environment, ordinal_variable, layers.rocr);
}

Gpus within_mig_limit(const Machine& machine, const Gpus& listed) {
    const auto first = std::ranges::find_if(listed, [&](int gpu) { return machine[gpu].is_mig(); });
    if (first == listed.end()) return listed;
    if (machine.nvidia_driver && *machine.nvidia_driver < first_driver_with_several_instances) return {*first};
    Gpus kept;
    for (const int gpu : listed) {
        const RuntimeGpu& device = machine[gpu];
        const auto same_instance = [&](int other) {
            return device.gpu_instance && machine[other].pci == device.pci &&
                   machine[other].gpu_instance == device.gpu_instance;
        };
        if (std::ranges::none_of(kept, same_instance)) kept.push_back(gpu);
    }
    return kept;
}

bool all_alike(const Machine& machine, Gpus gpus) {
    std::erase_if(gpus, [&](int gpu) { return machine[gpu].is_mig() || machine[gpu].name.empty(); });
    return std::ranges::all_of(gpus, [&](int gpu) { return machine[gpu].name == machine[gpus[0]].name; });
}

void add_cuda_layers(Layers& layers, const Machine& machine, const Environment& environment) {
    if (!machine.controls_open(Stack::cuda)) return;
    layers.cuda_access = machine.reachable(Stack::cuda);
    layers.cuda_listed = layers.cuda_access;
    layers.cuda_order_known =
        find_variable(environment, order_variable) == "PCI_BUS_ID" || all_alike(machine, layers.cuda_access);
    if (const auto value = find_variable(environment, cuda_variable)) {
        const Filtered list = filter_as_cuda(*value, machine, layers.cuda_access);
        layers.cuda_listed = list.kept;
        layers.cuda_order_known |= !list.by_index || list.kept.empty();
        layers.cuda_set_known = layers.cuda_order_known || list.kept.size() == layers.cuda_access.size();
    }
    layers.cuda = within_mig_limit(machine, layers.cuda_listed);
}

} // namespace

Gpus Layers::own_set() const {
    Gpus gpus = hip;
    gpus.insert(gpus.end(), cuda_listed.begin(), cuda_listed.end());
    return gpus;
}

Layers work_out_layers(const Machine& machine, const Environment& environment) {
    Layers layers;
    add_rocm_layers(layers, machine, environment);
    add_cuda_layers(layers, machine, environment);
    return layers;
}

std::string_view variable_for_hip(const Environment& environment) {
    for (const auto name : {hip_variable, cuda_variable}) {
        if (prepared_for_hip(environment, name)) return name;
    }
    return {};
}

bool override_is_malformed(const Environment& environment) {
    const auto value = find_variable(environment, override_variable);
    if (!value) return false;
    const auto parts = split(*value, '.');
    const auto at_most = [&](std::size_t part, std::uint64_t most) {
        const std::string_view text = parts[part];
        const bool ends_in_digit = !text.empty() && text.back() >= '0'; // parse_unsigned would forgive white space
        return ends_in_digit && parse_unsigned(text).value_or(most + 1) <= most;
    };
    return parts.size() != 3 || !at_most(0, 63) || !at_most(1, 255) || !at_most(2, 255);
}

} // namespace gpuward::visibility

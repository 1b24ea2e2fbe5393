#include <algorithm>

#include "actions/pin/local_rank.hpp"
#include "base/text.hpp"
#include "render/visibility_view.hpp"
#include "visibility/layers.hpp"
#include "visibility/variables.hpp"

namespace gpuward::fuzz {
namespace {

/// AMD GPUs with a shared UUID and with none, then a whole NVIDIA GPU and two MIG instances.
visibility::Machine machine_of_every_kind(bool with_nvidia) {
    visibility::Machine machine;
    for (const char* uuid : {"GPU-0123456789abcdef", "GPU-0123456789abcdef", "GPU-fedcba9876543210", ""}) {
        const int index = static_cast<int>(machine.devices.size());
        machine.devices.push_back(
            {.uuid = uuid, .smi_index = index, .kfd_node = 9 - index, .render_minor = 128 + index});
    }
    if (!with_nvidia) return machine;
    machine.devices.push_back({.stack = visibility::Stack::cuda, .pci = "a", .uuid = "GPU-aa-1"});
    for (const char* uuid : {"MIG-bb-1", "MIG-bb-2"}) {
        machine.devices.push_back(
            {.stack = visibility::Stack::cuda, .pci = "b", .uuid = uuid, .parent_uuid = "GPU-bb"});
    }
    return machine;
}

} // namespace

/// One line for each variable; a line that is "~" leaves it unset.
void fuzz_visibility_lists(std::string_view input) {
    using namespace visibility;
    Environment environment;
    for (const std::string_view name : {rocr_variable, hip_variable, cuda_variable, ordinal_variable, override_variable,
                                        misspelt_variables[0], order_variable, std::string_view("LOCAL_RANK")}) {
        if (input.empty()) break;
        if (const auto value = take_until(input, '\n'); value != "~") environment.emplace(name, value);
    }
    (void)pin::find_local_rank(environment);
    for (const bool with_nvidia : {false, true}) {
        const Explanation view = explain(machine_of_every_kind(with_nvidia), environment);
        for (const Layer& layer : view.layers) {
            for (const int gpu : *layer.gpus) {
                const bool exists = gpu >= 0 && gpu < std::ssize(view.machine.devices);
                if (!exists || std::count(layer.gpus->begin(), layer.gpus->end(), gpu) != 1) __builtin_trap();
            }
        }
        if (view.usable.empty() && view.problems.empty()) __builtin_trap();
        if (contains(render::visibility_text(view, {}), "\x1b")) __builtin_trap();
    }
}

} // namespace gpuward::fuzz

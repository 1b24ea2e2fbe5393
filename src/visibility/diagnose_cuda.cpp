#include <fmt/core.h>

#include "base/text.hpp"
#include "visibility/diagnosis.hpp"
#include "visibility/pin.hpp"

namespace gpuward::visibility {
namespace {

void diagnose_cuda_list(const DiagnosisContext& diagnosis, std::string_view value) {
    const Machine& machine = diagnosis.machine;
    const Gpus& offered = diagnosis.layers.cuda_access;
    if (value.empty()) {
        const std::string message = "It is set but empty, which hides every NVIDIA GPU.";
        if (!diagnosis.layers.hip.empty()) return diagnosis.note(cuda_variable, message);
        return diagnosis.problem(cuda_variable, message, {{cuda_variable, std::nullopt}});
    }
    const Gpus numbered = cuda_numbered(machine, offered);
    const Filtered list = filter_as_cuda(value, machine, offered);
    if (list.faults.empty()) {
        if (list.by_index || machine[list.kept.front()].is_mig()) return;
        return diagnosis.note(cuda_variable, "Many versions of vLLM refuse UUIDs here.",
                              {{cuda_variable, cuda_list(machine, list.kept, true)}, {order_variable, "PCI_BUS_ID"}});
    }
    const Intent intent = guess_intent(value, machine, offered, offered);
    Changes fix{{cuda_variable, std::nullopt}};
    if (!intent.gpus.empty()) fix.front().value = cuda_list(machine, intent.gpus, !contains(to_lower(value), "gpu-"));
    diagnosis.problem(cuda_variable,
                      describe_faults(list, "CUDA", numbered.size()) + describe_miscount(machine, intent, offered),
                      fix);
}

} // namespace

void diagnose_cuda(const DiagnosisContext& diagnosis) {
    const Layers& layers = diagnosis.layers;
    if (layers.cuda_access.empty()) return;
    if (const auto value = diagnosis.value_of(cuda_variable)) diagnose_cuda_list(diagnosis, *value);

    const Changes by_bus{{order_variable, "PCI_BUS_ID"}};
    const auto order = diagnosis.value_of(order_variable);
    if (order && order != "PCI_BUS_ID" && order != "FASTEST_FIRST") {
        diagnosis.problem(order_variable, fmt::format("{} is neither PCI_BUS_ID nor FASTEST_FIRST.", in_quotes(*order)),
                          by_bus);
    } else if (!layers.cuda_order_known) {
        diagnosis.problem(order_variable,
                          "The GPUs are of different models, and CUDA puts first the one that it guesses is fastest. "
                          "Its order cannot be known from outside; the PCI order of nvidia-smi is shown.",
                          by_bus);
    }
    if (layers.cuda != layers.cuda_listed) {
        diagnosis.note(cuda_variable,
                       fmt::format("Of {}, one process gets only {}. Drivers before R570 give it one MIG device, and "
                                   "later ones one compute instance of each GPU instance.",
                                   gpus_text(layers.cuda_listed), gpus_text(layers.cuda)));
    }
}

} // namespace gpuward::visibility

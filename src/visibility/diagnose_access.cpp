#include <fmt/core.h>

#include <algorithm>

#include "base/safe_text.hpp"
#include "visibility/diagnosis.hpp"

namespace gpuward::visibility {
namespace {

Gpus with_access(const Machine& machine, Stack stack, FileAccess access) {
    Gpus gpus = machine.all_of(stack);
    std::erase_if(gpus, [&](int gpu) { return machine[gpu].file.access != access; });
    std::sort(gpus.begin(), gpus.end());
    return gpus;
}

Advice missing_group(const DeviceFile& file, std::string_view consequence) {
    const std::string message = fmt::format("Permission to open {} is denied, {}.", file.path, consequence);
    if (file.group.empty() || file.group == "root") {
        return {"", message + " Such files usually belong to the group render or video, which the user must be in.",
                fmt::format("sudo chgrp render {0} && sudo chmod g+rw {0} && sudo usermod -aG render \"$USER\"",
                            file.path)};
    }
    return {"",
            fmt::format("{} It belongs to the group {}: join that and log in again, or give a container --group-add. "
                        "(The usual groups are render and video.)",
                        message, file.group),
            fmt::format("sudo usermod -aG {} \"$USER\"", shell_word(file.group))};
}

void diagnose_control(const DiagnosisContext& diagnosis, const DeviceFile& file) {
    if (file.access == FileAccess::no_permission) {
        diagnosis.problems.push_back(missing_group(file, "so no GPU can be used"));
    } else if (file.access == FileAccess::forbidden) {
        diagnosis.problem("", fmt::format("The device cgroup forbids {}, so no GPU can be used.", file.path));
    } else if (file.access == FileAccess::absent) {
        diagnosis.problems.push_back(
            {"",
             fmt::format("{} does not exist, so no GPU can be used. A container must be given it with --device.",
                         file.path),
             "gpuward env --format docker # on the host"});
    }
}

/// A container or a job is expected to hide some GPUs, so it is a problem only if all are hidden.
void diagnose_devices(const DiagnosisContext& diagnosis, Stack stack) {
    const Machine& machine = diagnosis.machine;
    const bool all_lost = machine.reachable(stack).empty();
    auto& target = all_lost ? diagnosis.problems : diagnosis.notes;
    const auto tell = [&](FileAccess access, std::string_view why, std::string_view fix) {
        const Gpus gpus = with_access(machine, stack, access);
        if (gpus.empty()) return;
        target.push_back({"", fmt::format("{} {}", gpus_text(gpus), why), std::string(all_lost ? fix : "")});
    };
    tell(FileAccess::absent, "cannot be opened: the device file is missing, as in a container that was not given it.",
         "gpuward env --format docker # on the host");
    tell(FileAccess::forbidden, "cannot be opened: the device cgroup of this job or container forbids it.", "");
    tell(FileAccess::no_compute,
         stack == Stack::rocm ? "cannot run compute work: KFD, the compute driver, has no node for it."
                              : "cannot run compute work: MIG is on, and no instance has been made.",
         "");

    const Gpus refused = with_access(machine, stack, FileAccess::no_permission);
    if (refused.empty()) return;
    Advice advice =
        missing_group(machine[refused.front()].file,
                      stack == Stack::rocm ? "and one such render node makes ROCr fail for every GPU, hidden or not"
                                           : "so that GPU cannot be used");
    if (refused.size() > 1) advice.message += fmt::format(" This holds for {}.", gpus_text(refused));
    if (stack == Stack::rocm && !all_lost) {
        advice.message += " `gpuward run --isolate` hides such nodes from a command.";
    }
    diagnosis.problems.push_back(std::move(advice));
}

void diagnose_rocm_devices(const DiagnosisContext& diagnosis) {
    const Machine& machine = diagnosis.machine;
    const Gpus& gpus = diagnosis.layers.rocm_access;
    if (machine.lacks_mkfd) {
        diagnosis.note("",
                       "/dev/mkfd is missing. Hygon's HIP is reported to find no device without it, so give a "
                       "container --device /dev/mkfd.");
    }
    if (gpus.size() < 2) return;
    if (std::ranges::any_of(gpus, [&](int gpu) { return !machine[gpu].kfd_node; })) {
        diagnosis.note("", "KFD's topology could not be read, so the runtime's order is assumed to be the PCI order.");
    }
    for (const int gpu : gpus) {
        const std::string& architecture = machine[gpu].architecture;
        if (!architecture.starts_with("gfx7") && !architecture.starts_with("gfx8")) continue;
        diagnosis.note("", fmt::format("{} is older than Vega. Some ROCm releases skip such a GPU, and some fail to "
                                       "start even when a variable hides it; `gpuward run --isolate` keeps it away.",
                                       label_of(machine, gpu)));
    }
}

} // namespace

void diagnose_access(const DiagnosisContext& diagnosis) {
    for (const DeviceFile& file : diagnosis.machine.rocm_controls) diagnose_control(diagnosis, file);
    for (const DeviceFile& file : diagnosis.machine.cuda_controls) diagnose_control(diagnosis, file);
    diagnose_devices(diagnosis, Stack::rocm);
    diagnose_devices(diagnosis, Stack::cuda);
    diagnose_rocm_devices(diagnosis);
}

} // namespace gpuward::visibility

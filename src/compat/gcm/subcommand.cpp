#include "compat/gcm/subcommand.hpp"

#include "base/safe_text.hpp"
#include "base/text.hpp"

namespace gpuward::gcm {

bool is_for_nvidia(std::string_view subcommand) {
    return subcommand == "check-nvidia-smi" || subcommand == "check-nccl" || subcommand == "nvml_monitor";
}

Result<std::vector<const Gpu*>> gpus_served_by(std::string_view subcommand, const Snapshot& snapshot) {
    const bool nvidia = is_for_nvidia(subcommand);
    std::vector<const Gpu*> gpus;
    for (const Gpu& gpu : snapshot.gpus) {
        if ((gpu.vendor == Vendor::nvidia) == nvidia) gpus.push_back(&gpu);
    }
    if (!gpus.empty()) return gpus;
    return fail("no {} GPU was found{}{}", nvidia ? "NVIDIA" : "AMD or Hygon", snapshot.errors.empty() ? "" : ": ",
                printable(join(snapshot.errors, "; ")));
}

} // namespace gpuward::gcm

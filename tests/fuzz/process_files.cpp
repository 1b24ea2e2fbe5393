#include "base/safe_text.hpp"
#include "kernel/cgroup.hpp"
#include "kernel/fdinfo.hpp"
#include "kernel/host_usage.hpp"
#include "kernel/proc_stat.hpp"

namespace gpuward::fuzz {

/// The files of /proc/PID, much of whose content its user chooses.
void fuzz_process_files(std::string_view input) {
    (void)kernel::parse_proc_stat(input);
    (void)kernel::parse_proc_status(input);
    (void)kernel::parse_gpu_node(input);
    // These are the host's, which a capture could hold in any form. The prefixes lead the fuzzer to their figures.
    const std::string rest(input);
    for (const auto usage : {kernel::parse_memory_usage("MemTotal: 9 kB\nMemAvailable: " + rest),
                             kernel::parse_swap_usage("SwapFree: 9 kB\nSwapTotal: " + rest)}) {
        if (usage && usage->used_bytes > usage->total_bytes) __builtin_trap();
    }
    const auto time = kernel::parse_processor_time("cpu " + rest);
    if (time && time->busy_ticks > time->total_ticks) __builtin_trap();
    if (kernel::parse_load_average(input).value_or(0) < 0) __builtin_trap();
    if (const auto client = kernel::parse_drm_fdinfo(input); client && client->vram_bytes.value_or(0) >> 63U != 0) {
        __builtin_trap();
    }
    if (const auto owner = kernel::parse_cgroup_inside_containers(input)) {
        const auto all =
            owner->slurm_job + owner->slurm_step + owner->slurm_sluid + owner->pod_uid + owner->container_id;
        if (printable(all) != all) __builtin_trap();
    }
    const auto forged = kernel::parse_cgroup_path("/user.slice/user-7.slice/user@7.service/" + std::string(input),
                                                  [](std::string_view) { return true; });
    const bool is_trusted_container = !forged.container_id.empty() && !forged.container_is_claim;
    if (forged.in_slurm_job() || !forged.pod_uid.empty() || is_trusted_container || forged.login_uid != 7U) {
        __builtin_trap();
    }
}

} // namespace gpuward::fuzz

#pragma once

#include <span>
#include <string>
#include <vector>

#include "checks/inspection.hpp"

// What the checks about processes, and the reaper, have in common.
namespace gpuward::checks {

/// "python3 (PID 4242, job 41000)". Not yet made printable.
std::string describe_process(const Process& process);
/// The first few, then "and 5 more".
std::string describe_processes(const std::vector<const Process*>& processes);

/// Whether it is one of the daemons that may stay on a GPU, for the checks and the reaper alike. Anyone can take any
/// name, so a name excuses nothing inside a job, and never much memory.
bool is_excused_by_name(const Process& process, std::span<const std::string> names, std::uint64_t most_bytes);

/// Its figures could not be read, so it may only have opened the driver.
bool is_in_doubt(const GpuUse& use, const Gpu& gpu);

/// Without one, ROCm cannot use the GPU and its compute processes cannot be told.
bool should_have_kfd_node(const Subject& subject);

/// What the driver itself keeps for each partition of a device.
constexpr std::uint64_t overhead_per_partition = 32 * MiB;

struct Occupants {
    std::vector<const Process*> counted;
    std::vector<const Process*> ignored;    // by checks.processes.ignore
    std::vector<const Process*> unreadable; // whether they use the GPU is not known
};

Occupants occupants_of(const Subject& subject);

/// The used memory that no process accounts for, where that is more than an idle GPU may have.
std::optional<std::uint64_t> unowned_memory(const Gpu& gpu, const config::MemorySettings& idle = {});

/// Likewise for the device of an AMD partition, whose own use is only the sum over its processes. Nothing where a
/// neighbour's processes are out of sight, as they are inside a job.
std::optional<std::uint64_t> unowned_device_memory(const Snapshot& snapshot, const Gpu& gpu,
                                                   const config::MemorySettings& idle = {});

/// NVIDIA's driver lists each GPU's processes apart, so one lost GPU says nothing about another whose memory adds up.
bool nvidia_memory_adds_up(const Gpu& gpu, const config::MemorySettings& idle);

/// Anyone can read KFD's list, while graphics clients are found through descriptors that even root may be denied.
/// On a compute board none of those matters as long as the listed processes account for its memory.
bool lists_all_that_matter(const Snapshot& snapshot, const Gpu& gpu, const config::MemorySettings& idle);

/// Whether the GPU's processes are all in sight. If not, it records why.
bool sees_all_processes(Subject& subject, const Occupants& occupants, std::string_view rule);

} // namespace gpuward::checks

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/reading.hpp"

namespace gpuward {

/// One process on one GPU.
struct GpuUse {
    int gpu = 0; // its index in the snapshot
    Reading<std::uint64_t> memory_bytes;
    Reading<std::uint64_t> gtt_bytes;
    Reading<std::uint32_t> queues;
    Reading<std::uint32_t> cu_occupancy;
    Reading<double> busy_percent;              // NVML's; with Needs::process_occupancy
    Reading<std::uint64_t> engine_ns;          // the time of its graphics and video work so far, over all engines
    std::uint64_t counted_elsewhere_bytes = 0; // the part of memory_bytes that totals count under another process
    bool compute = false;
    bool graphics = false;
    bool stray = false;

    std::uint64_t own_bytes() const { return memory_bytes.value_or(0) - counted_elsewhere_bytes; }
};

/// The job or pod inside a container that we are not in. Whoever is root there could have made it up.
struct InnerWork {
    std::string slurm_job, slurm_step, slurm_sluid, pod_uid, container_id;
};

struct ProcessNumbers {
    std::optional<int> pid;           // the host's
    std::optional<int> local_pid;     // in the caller's namespace, where that is sure
    std::optional<int> container_pid; // in the process's own namespace, where that is another
    std::optional<bool> alive;
    std::optional<int> holder_pid; // a living local process that keeps this dead one's memory
    std::uint32_t pasid = 0;       // 0 where the driver gives none
    Reading<std::uint32_t> uid;
    Reading<int> parent_pid;
    Reading<std::optional<int>> rank;   // its own claim; it holds nothing where no launcher gave one
    Reading<char> state;                // R, S, D, Z
    Reading<std::uint64_t> start_ticks; // with the PID, it names one process for a whole boot
    Reading<double> age_s;
    Reading<double> cpu_time_s;
    Reading<std::uint64_t> resident_bytes;
    Reading<std::uint64_t> reported_memory_bytes; // over all GPUs, from a vendor's program that gives only the sum
};

/// Whose work a process is. Empty means none, provided that `unknown` is empty too.
struct Ownership {
    std::string slurm_job, slurm_step, slurm_sluid, pod_uid, pod_name, pod_namespace, container_id;
    bool job_from_environment = false; // the process's own claim: fit to show, never to bill or kill by
    bool container_is_claim = false;   // a rootless container, whose user chose its id
    std::optional<Missing> unknown;    // why its cgroup could not be read
};

struct Process : ProcessNumbers {
    Reading<std::string> name;
    Reading<std::string> user;
    Reading<std::string> command; // arguments joined by spaces
    Reading<std::string> script;  // what Python runs in it; empty for another program
    Ownership owner;              // fit to bill and kill by, but for what it marks as a claim
    std::optional<InnerWork> inner_work;
    std::vector<GpuUse> gpus; // by index; empty where it only opened the driver

    const GpuUse* use_of(int gpu) const;
    /// With its inner work laid over it.
    Ownership shown_owner() const;
    /// Over all GPUs; missing if any part is, unless the sum was reported.
    Reading<std::uint64_t> memory_bytes() const;
};

/// Makes the jobs and pods inside containers count for billing and killing.
void trust_containers(std::vector<Process>& processes);

} // namespace gpuward

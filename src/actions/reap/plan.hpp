#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "config/settings.hpp"
#include "model/snapshot.hpp"

namespace gpuward::reap {

/// Whose processes to end. Those that match any of `job`, `uid` and `everyone` are meant.
struct Aim {
    std::vector<std::string> gpu_ids;   // Gpu::id()
    std::string job{};                  // a Slurm job id or SLUID, as the process's cgroup gives it
    std::optional<std::uint32_t> uid{}; // never reaches into a pod
    bool everyone = false;
    bool spare_other_jobs = false;  // keeps `uid` and `everyone` out of every pod, and every job but `job`
    bool trusts_containers = false; // goes by the jobs and pods inside them too
};

/// A process on one of the GPUs aimed at.
struct Occupant {
    Process process;            // with only its uses of those GPUs
    std::string spared_because; // empty for a target
    bool doubtful = false;      // spared only for want of certainty
};

struct ReapPlan {
    std::vector<Occupant> targets;
    std::vector<Occupant> spared;
};

constexpr Needs reap_needs = Needs::name | Needs::board | Needs::memory | usual_process_needs | Needs::process_heirs;

/// Reads nothing and signals nothing.
ReapPlan plan_reap(const Snapshot& snapshot, const Aim& aim, const config::ReapSettings& settings);

} // namespace gpuward::reap

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "actions/reap/numbering.hpp"
#include "base/environment.hpp"
#include "config/settings.hpp"
#include "model/snapshot.hpp"
#include "sources/origin.hpp"

namespace gpuward::slurm {

/// A variable in which Slurm names a job's GPUs.
struct GpuGrant {
    std::string variable;
    std::string value;
    bool names_every_vendor = false; // Slurm set OpenCL's variable too, as it does for GPUs that it did not detect
};

/// One with UUIDs if there is any. Nothing for a job without GPUs.
std::optional<GpuGrant> gpu_grant_in(const Environment& environment);

/// What to do with a number where no gres.conf says what it means.
enum class WithoutGres : std::uint8_t { doubt, assume_pci_order };

constexpr Needs job_gpu_needs = reap::numbering_needs;

/// The ids of the GPUs that Slurm means. It fails, saying why, unless that is sure.
Result<std::vector<std::string>> find_job_gpus(const GpuGrant& grant, const Snapshot& snapshot,
                                               const sources::Origin& origin, const config::Settings& settings,
                                               WithoutGres without_gres);

} // namespace gpuward::slurm

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/gres.hpp"
#include "config/slurm_conf.hpp"
#include "model/gpu.hpp"

// How slurmd numbers a node's GPUs, from version 21.08.
namespace gpuward::slurm {

/// What the numbering depends on.
struct SlurmSetup {
    Gres gres;
    Result<std::vector<config::NodeResource>> resources; // slurm.conf's
    bool detection_may_have_failed = false;              // it fails where Slurm lacks the vendor's library
    bool old_rocm = false;                               // before 6.0, its library did not sort by PCI address
};

/// What one of Slurm's numbers stands for.
struct SlurmGpu {
    std::string file;
    std::vector<const Gpu*> gpus; // none where the node lacks it; several for a device that is split by MIG

    bool operator==(const SlurmGpu& other) const { return gpus == other.gpus; }
};

struct SlurmOrder {
    std::vector<SlurmGpu> gpus;
    std::string doubt{};      // why Slurm may have the same GPUs in another order
    bool by_position = false; // found by counting, which goes wrong once a GPU has left the bus
};

/// Fails if it is unclear which GPUs Slurm has. If only their order is unclear, `doubt` says why.
Result<SlurmOrder> slurm_order(const SlurmSetup& setup, const std::vector<Gpu>& gpus);

} // namespace gpuward::slurm

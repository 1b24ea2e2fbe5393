#pragma once

#include <string>
#include <vector>

#include "actions/audit/report.hpp"
#include "model/snapshot.hpp"
#include "os/folder.hpp"

namespace gpuward::audit {

/// The GPUs that the command could use, whether or not it does.
struct GivenGpus {
    std::vector<VisibleGpu> visible{};
    bool are_chosen = false;                  // they are fewer than the node has, or it has only one
    std::vector<std::string> allocated_ids{}; // those that Slurm or a lease keeps for it
};

/// For a command that will inherit our environment. `with_leases` is a snapshot that has the node's leases.
GivenGpus gpus_of_next_child(const Snapshot& snapshot, const os::Folder& root, const Result<Snapshot>& with_leases);
/// It has none where the process's environment cannot be read.
GivenGpus gpus_of_process(const Snapshot& snapshot, const os::Folder& root, int pid, Seconds timeout);

} // namespace gpuward::audit

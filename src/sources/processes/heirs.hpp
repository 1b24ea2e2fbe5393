#pragma once

#include <vector>

#include "model/snapshot.hpp"
#include "os/folder.hpp"

namespace gpuward::sources {

/// A forked child that inherited /dev/kfd keeps its dead parent's memory, and has no record of its own in the driver.
/// This lists each sure one as a process on the parent's GPUs, and names it in the parent's `holder_pid`.
/// It looks only for parents on these GPUs.
void find_heirs(const os::Folder& root, Snapshot& snapshot, const std::vector<int>& gpus);

} // namespace gpuward::sources

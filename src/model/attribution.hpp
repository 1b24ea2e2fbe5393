#pragma once

#include <optional>

#include "model/snapshot.hpp"

namespace gpuward {

/// Works out what follows from the processes' memory: a partition's use, the memory that no process accounts for,
/// and which uses look stray. Where a GPU's processes could not be listed, its memory_unattributed_bytes already
/// holds the reason, and stays so.
void attribute_memory(Snapshot& snapshot);

/// On the GPU where it holds the most, the first of equals. Null if it is on none.
const GpuUse* largest_use(const Process& process);
/// That GPU, unless it holds nothing there.
std::optional<int> main_gpu(const Process& process);

} // namespace gpuward

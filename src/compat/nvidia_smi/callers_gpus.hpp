#pragma once

#include "base/environment.hpp"
#include "base/result.hpp"
#include "model/snapshot.hpp"
#include "visibility/machine.hpp"

namespace gpuward::nvidia_smi {

/// The snapshot with only the GPUs that the link lists, each at the index that selects it in CUDA_VISIBLE_DEVICES.
/// Those are NVIDIA's as nvidia-smi lists them, or else what ROCr leaves the caller. It is an error if it leaves none.
/// Its notes are only those on this numbering.
Result<Snapshot> with_callers_gpus(Snapshot snapshot, const visibility::Machine& machine,
                                   const Environment& environment);

} // namespace gpuward::nvidia_smi

#pragma once

#include "base/result.hpp"
#include "model/snapshot.hpp"
#include "os/folder.hpp"

namespace gpuward::reap {

/// The one path by which a GPU's process is signalled. It opens /proc/PID, confirms through that descriptor that
/// this is the process in the snapshot and that it holds the GPU, and signals through the same descriptor.
/// It refuses under --root and demo, and where it is not sure; the error says why. Its system_code is ESRCH where
/// the process has already ended.
Result<> signal_gpu_process(const os::Folder& root, const Snapshot& snapshot, const Process& process, int signal);

} // namespace gpuward::reap

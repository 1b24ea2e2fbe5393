#pragma once

#include <functional>

#include "base/result.hpp"
#include "model/snapshot.hpp"
#include "os/folder.hpp"

namespace gpuward::reap {

/// Is given the process's folder in /proc. An error keeps the signal from being sent.
using ConfirmTarget = std::function<Result<>(const os::Folder& process)>;

/// The one path by which a process that we did not start is signalled. It opens /proc/PID, confirms through that
/// descriptor that this is the process meant, and signals through the same descriptor. It refuses where it is not
/// sure; the error says why. Its system_code is ESRCH where the process has already ended.
Result<> signal_process(int pid, std::uint64_t start_ticks, int signal, const ConfirmTarget& confirm);

/// Confirms that it is the process in the snapshot, and that it holds the GPU. It refuses under --root and demo.
Result<> signal_gpu_process(const os::Folder& root, const Snapshot& snapshot, const Process& process, int signal);

} // namespace gpuward::reap

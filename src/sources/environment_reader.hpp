#pragma once

#include <optional>

#include "base/environment.hpp"
#include "os/folder.hpp"
#include "os/worker.hpp"

namespace gpuward::sources {

/// Reads other processes' environments in a worker, since that hangs while a process is stuck in a driver.
class EnvironmentReader {
public:
    /// Forks the worker at once.
    EnvironmentReader(const os::Folder& root, Seconds timeout);

    /// Empty where it cannot be read in time. Only the first that hangs is waited for in full.
    Environment of(int pid);

private:
    Seconds timeout_;
    std::optional<os::Worker> worker_;
};

} // namespace gpuward::sources

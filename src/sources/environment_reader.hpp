#pragma once

#include <optional>

#include "base/environment.hpp"
#include "os/folder.hpp"
#include "os/worker.hpp"

namespace gpuward::sources {

/// Without the entry that the size limit cut short, which would read as another value: job 41 for 41000.
std::string_view whole_entries(std::string_view head);

/// Whether a program that sets its own title has written over the entries.
bool looks_overwritten(std::string_view entries);

/// The whole entries in the head of a process's `environ`.
os::Io<std::string> read_environment_file(const os::Folder& folder, std::string_view path);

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

#pragma once

#include <compare>

#include "model/process.hpp"

namespace gpuward {

/// The namespace in which a PID counts.
enum class PidSpace : std::uint8_t { ours, container, host };

/// Names one process for a whole boot. It goes by the host's PID, which the driver gives even after the process has
/// ended, and by another only where that one is not known.
struct ProcessKey {
    PidSpace space = PidSpace::host;
    int pid = 0;
    std::optional<std::uint64_t> start_ticks{}; // tells apart the processes that had one PID in turn

    static ProcessKey of(const ProcessNumbers& process) {
        ProcessKey key{process.pid         ? PidSpace::host
                       : process.local_pid ? PidSpace::ours
                                           : PidSpace::container,
                       process.pid.value_or(process.local_pid.value_or(process.container_pid.value_or(0)))};
        if (process.start_ticks) key.start_ticks = *process.start_ticks;
        return key;
    }

    /// The key under which to find a process again in a sample that cannot read its start time.
    ProcessKey pid_only() const { return {space, pid}; }
    /// False only where the two are surely different processes.
    bool may_be(const ProcessKey& other) const {
        return start_ticks && other.start_ticks ? *this == other : pid_only() == other.pid_only();
    }

    auto operator<=>(const ProcessKey&) const = default;
};

} // namespace gpuward

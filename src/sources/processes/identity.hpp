#pragma once

#include "model/needs.hpp"
#include "model/process.hpp"
#include "sources/processes/proc_view.hpp"

namespace gpuward::sources {

/// What /proc says about one process. `gpus`, `pid` and `user` are left for others to fill in.
struct Identity : Process {
    std::uint32_t container_user = 0; // the user who made its container, where that is rootless
    bool lacks_details = false;       // read_details has something to add
    Needs needs = Needs::nothing;
    Clock::time_point read_at{};

    /// Nothing is known, for this reason.
    static Identity unknown(Missing reason);
};

/// Reads what takes none of the process's memory locks. Where `earlier` is of the same process, only what changes
/// from moment to moment is read again.
Identity read_identity(const ProcView& view, int pid, const Reading<double>& uptime_s, Needs needs,
                       const Identity* earlier);

/// A process keeps the rank that it started with, and each look at its memory is a chance to hang, so one is enough.
void keep_rank(Identity& identity, const Identity& earlier);

/// Like the details below, it is read from the process's own memory.
Reading<std::string> read_script(const ProcView& view, int pid);

/// Adds the command line, the rank and, where the cgroup lacks it, the job. All are read from the process's own memory,
/// which hangs while a thread is stuck in a driver with that memory locked.
void read_details(const ProcView& view, int pid, Identity& identity);

} // namespace gpuward::sources

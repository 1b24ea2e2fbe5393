#pragma once

#include <optional>
#include <vector>

#include "kernel/proc_stat.hpp"
#include "model/process.hpp"
#include "os/folder.hpp"

namespace gpuward::sources {

/// The processes around us. Leases belong to real processes, so this is never the /proc of a --root.
class LiveProcesses {
public:
    LiveProcesses();

    std::optional<kernel::ProcStat> stat(int pid) const;
    std::optional<kernel::ProcStatus> status(int pid) const;
    /// By its cgroup, and never by its environment. It is unknown as `gone` once the process has ended.
    Ownership owner(int pid) const;
    bool has_ended(int pid) const;
    bool is_stopped(int pid) const;
    /// `pid` and its ancestors, nearest first.
    std::vector<int> lineage(int pid) const;

private:
    std::optional<os::Folder> proc_; // none where its PIDs are another namespace's
};

} // namespace gpuward::sources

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
    /// See `set_own_tag`.
    std::optional<std::uint64_t> tag(int pid) const;
    /// The living processes of our own user that carry it.
    std::vector<int> tagged(std::uint64_t tag) const;
    bool has_gpu_open(int pid) const;
    /// Its folder in /proc, which names that one process even if the PID is reused.
    os::Io<os::Folder> folder(int pid) const;

private:
    std::optional<os::Folder> proc_; // none where its PIDs are another namespace's
};

/// A tag tells which lease a process belongs to. It is the soft limit on file locks, which Linux does not enforce.
/// Unlike a variable, a descriptor or a parent, that is inherited through every launcher, and anyone can read it
/// without waiting for the process's memory. Returns the tag from before.
std::uint64_t set_own_tag(std::uint64_t tag);
std::uint64_t own_tag();

} // namespace gpuward::sources

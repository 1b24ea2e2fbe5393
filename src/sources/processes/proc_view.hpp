#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "os/file_system.hpp"
#include "os/folder.hpp"

namespace gpuward::sources {

/// The /proc in sight, and whose PIDs name its folders. Drivers always speak of the host's.
struct ProcView {
    os::Io<os::Folder> folder = tl::unexpected(0);
    bool shows_host_pids = true;
    bool shows_our_pids = true; // false where an outer namespace's /proc is mounted
    std::string our_namespace;  // as /proc/PID/ns/pid has it

    /// Mounted with hidepid, so that a missing folder does not show that a process has ended.
    bool hides_processes() const;
    /// Unsorted, and without kernel threads where the kernel names them in one file.
    os::Io<std::vector<int>> user_processes() const;
    Reading<double> uptime_s() const;
};

ProcView look_at_proc(const os::Folder& root);

/// The names in a folder that are PIDs.
os::Io<std::vector<int>> list_pids(const os::Folder& folder);

/// Stands for a state that could not be read, which is no sign that the process has ended.
constexpr char unread_state = '?';

/// A process's state (R, S, D) from a fresh read of its /proc/PID/stat. Nothing once it has ended, or where
/// `start_ticks` shows that its PID is now another's.
std::optional<char> living_state(const os::Io<std::string>& stat_file, std::optional<std::uint64_t> start_ticks = {});

} // namespace gpuward::sources

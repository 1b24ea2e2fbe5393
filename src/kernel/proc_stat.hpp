#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// /proc/PID/stat and /proc/PID/status; see proc(5).
namespace gpuward::kernel {

/// USER_HZ, the unit of every `ticks` below.
constexpr double ticks_per_second = 100;

struct ProcStat {
    std::string name; // comm: any bytes
    char state = '?';
    int parent_pid = 0;
    bool kernel_thread = false;
    int threads = 0;
    std::uint64_t cpu_ticks = 0;   // user and system
    std::uint64_t start_ticks = 0; // since boot
    std::uint64_t resident_pages = 0;

    /// A zombie whose other threads still run has not ended.
    bool has_ended() const { return (state == 'Z' || state == 'X') && threads <= 1; }
};

std::optional<ProcStat> parse_proc_stat(std::string_view text);

struct ProcStatus {
    std::string name;
    std::uint32_t uid = 0;           // the real one
    std::optional<int> thread_group; // differs from the folder's name where that is a thread's id
    std::optional<std::uint64_t> resident_bytes;
    std::vector<int> namespace_pids; // from the namespace of this /proc inwards; empty before Linux 4.1
};

/// Nothing where there is no Uid line.
std::optional<ProcStatus> parse_proc_status(std::string_view text);

/// A folder name in /proc or in KFD's proc.
std::optional<int> parse_pid(std::string_view name);

/// The target of /proc/PID/ns/pid for a process of the host.
constexpr std::string_view host_pid_namespace = "pid:[4026531836]";

} // namespace gpuward::kernel

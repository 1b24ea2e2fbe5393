#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "kernel/kernel_log.hpp"

// What mm/oom_kill.c and mm/memcontrol.c write to the log, since Linux 3.10.
namespace gpuward::kernel {

struct OomMessage {
    enum class Kind : std::uint8_t {
        context, // "oom-kill:constraint=...", and before Linux 5.0 "Task in CGROUP killed as a result of limit of ..."
        choice,  // "Kill process PID (NAME) score N or sacrifice child", before Linux 5.1
        victim,  // "Killed process PID (NAME) total-vm:...", the only one that proves a kill
        group,   // "Tasks in CGROUP are going to be killed due to memory.oom.group set"
    };

    Kind kind = Kind::context;
    std::optional<int> pid{};
    std::optional<std::uint32_t> uid{};
    std::string name{};
    std::string cgroup{};       // users may have chosen its last parts, but never its first
    std::string limit_cgroup{}; // the one that ran out, which is `cgroup` or lies above it
    bool at_cgroup_limit = false;
};

std::optional<OomMessage> parse_oom_message(const LogRecord& record);

} // namespace gpuward::kernel

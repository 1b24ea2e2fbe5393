#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "os/file_system.hpp"

namespace gpuward::sources {

/// Stands for a state that could not be read, which is no sign that the process has ended.
constexpr char unread_state = '?';

/// A process's state (R, S, D) from a fresh read of its /proc/PID/stat. Nothing once it has ended, or where
/// `start_ticks` shows that its PID is now another's.
std::optional<char> living_state(const os::Io<std::string>& stat_file, std::optional<std::uint64_t> start_ticks = {});

} // namespace gpuward::sources

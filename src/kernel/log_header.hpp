#pragma once

#include <string_view>

#include "kernel/kernel_log.hpp"

namespace gpuward::kernel {

/// Removes what stands before the message on a line of a log, and notes in `record` what it says. Returns how far the
/// line is indented.
std::size_t take_log_header(std::string_view& line, LogRecord& record);

} // namespace gpuward::kernel

#pragma once

#include <string>
#include <string_view>

// /proc/PID/cmdline: arguments that each end in a null byte.
namespace gpuward::kernel {

/// Whether the kernel's name for a process says only that it is Python, and nothing of its work.
bool is_named_as_python(std::string_view name);

/// The file name of the script, or the module, that Python runs. It is empty for any other command, and for code that
/// is typed or piped in. No other argument is ever returned, since one may be a secret.
std::string parse_script_name(std::string_view command_line);

} // namespace gpuward::kernel

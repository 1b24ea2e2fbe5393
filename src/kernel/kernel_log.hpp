#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

// The kernel's log: records of /dev/kmsg (Documentation/ABI/testing/dev-kmsg), and lines as dmesg, syslog and
// journalctl save them, with whatever pdsh, srun, grep or a console server put in front.
namespace gpuward::kernel {

/// The longest name that a process can have.
constexpr std::size_t longest_process_name = 15;

/// One message, which can have several lines.
struct LogRecord {
    std::optional<std::uint64_t> sequence;
    std::optional<double> uptime_s;
    std::optional<int> level; // 3 is an error, and lower is worse; most saved logs have none
    bool has_header = false;  // it has a time or a level, so the file is a log
    bool from_kernel = true;  // false where the header shows that a program wrote it
    bool is_fragment = false; // /dev/kmsg marks it as a piece of a message that was broken up
    std::string origin;       // tells the nodes of a joined log apart
    std::string text;         // without the header and the kernel's escapes
    std::string line;         // as it stands in the log
};

void read_log_records(std::string_view log, const std::function<void(const LogRecord&)>& take);

/// Whether the kernel began this message with a process's name, which could be made to look like a driver's.
bool is_about_a_program(std::string_view text);

} // namespace gpuward::kernel

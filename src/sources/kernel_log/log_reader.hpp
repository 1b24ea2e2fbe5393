#pragma once

#include <string>

#include "os/fd.hpp"
#include "os/folder.hpp"
#include "sources/kernel_log/event_builder.hpp"

namespace gpuward::sources {

/// The node's own log: /dev/kmsg, or the file dev/kmsg under a root.
class KernelLogReader {
public:
    /// All events so far. On the machine, only the records that are new are read.
    KernelLog read(const os::Folder& root);

private:
    os::Fd device_;
    KernelEventBuilder builder_;
};

/// Every record of /dev/kmsg, or the file that stands for it under a root.
os::Io<std::string> read_kernel_records(const os::Folder& root);

/// A saved dmesg, syslog or journal; "-" is standard input.
KernelLog read_saved_log(const std::string& path);

} // namespace gpuward::sources

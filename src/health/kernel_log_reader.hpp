#pragma once

#include <string>

#include "checks/kernel_events.hpp"
#include "os/fd.hpp"
#include "os/folder.hpp"

namespace gpuward::health {

/// The node's own log: /dev/kmsg, or the file dev/kmsg under a root.
class KernelLogReader {
public:
    /// All events so far. On the machine, only the records that are new are read.
    checks::KernelEvents read(const os::Folder& root);

private:
    void read_device();

    os::Fd device_;
    checks::KernelEvents events_;
};

/// A saved dmesg, syslog or journal; "-" is standard input.
checks::KernelEvents read_saved_log(const std::string& path);

} // namespace gpuward::health

#pragma once

#include <string>

#include "os/folder.hpp"

namespace gpuward::sources {

/// `status` is that of the root's dev/kmsg. ENOENT where that is not this machine's log device.
os::Io<os::Fd> open_kernel_log(const os::Folder& root, const os::FileStatus& status);
/// Those since the last call, one on each line.
os::Io<std::string> read_new_records(const os::Fd& device);

/// Every record of /dev/kmsg, or the file that stands for it under a root.
os::Io<std::string> read_kernel_records(const os::Folder& root);

} // namespace gpuward::sources

#pragma once

#include <string>
#include <string_view>

#include "os/folder.hpp"

namespace gpuward::sources {

/// Without the entry that the size limit cut short, which would read as another value: job 41 for 41000.
std::string_view whole_entries(std::string_view head);

/// The whole entries in the head of a process's `environ`.
os::Io<std::string> read_environment_file(const os::Folder& folder, std::string_view path);

} // namespace gpuward::sources

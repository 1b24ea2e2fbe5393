#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "os/memory_file_system.hpp"

namespace gpuward::sources {

struct ArchiveLimits {
    std::uint64_t bytes = 1 * GiB; // unpacked
    std::size_t entries = 2'000'000;
};

/// A .tar.gz that any tar can unpack.
Result<std::string> pack_archive(const os::MemoryFileSystem& files, WallTime time, ArchiveLimits limits = {});

/// Reads a tar file, compressed with gzip or not, into memory. Nothing is written, and no name or link leads out.
/// Where everything lies in one folder that is not sys, proc or dev, that folder is the top.
Result<std::shared_ptr<os::MemoryFileSystem>> unpack_archive(std::string_view bytes, ArchiveLimits limits = {});

} // namespace gpuward::sources

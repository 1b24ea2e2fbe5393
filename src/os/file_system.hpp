#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <vector>

#include "base/units.hpp"

namespace gpuward::os {

/// A value, or an errno.
template <class T>
using Io = tl::expected<T, int>;

constexpr std::size_t kernel_file_limit = 1 * MiB;

enum class FileKind : std::uint8_t { regular, folder, link, character_device, other };

struct FileStatus {
    FileKind kind = FileKind::regular;
    std::uint32_t mode = 0644;
    std::uint32_t uid = 0;
    std::uint32_t gid = 0;
    std::uint32_t device_major = 0;
    std::uint32_t device_minor = 0;
};

enum class ReadMode : std::uint8_t {
    attribute, // the kernel hands it over in one read (sysfs attributes, stat, status, fdinfo), which saves a second
    to_end,    // read until the end: cgroup, gpu_vram_bad_pages, ordinary files
    head,      // as to_end, but what lies past the limit is dropped and is no error: cmdline, environ
};

/// Files that stand for a machine's. Paths are absolute, and links resolve inside. Safe to share among threads.
class FileSystem {
public:
    virtual ~FileSystem() = default;

    /// EFBIG past `limit`. Outside /sys and /proc, only a regular file is opened.
    virtual Io<std::string> read(const std::string& path, ReadMode mode, std::size_t limit) const = 0;
    /// Unsorted, without "." and "..".
    virtual Io<std::vector<std::string>> list(const std::string& path) const = 0;
    virtual Io<std::string> read_link(const std::string& path) const = 0;
    virtual Io<FileStatus> status(const std::string& path, bool follow_link) const = 0;

    /// As read_link, for a path known to pass through no link.
    virtual Io<std::string> read_link_directly(const std::string& path) const { return read_link(path); }
    /// What a forked worker must keep open to go on reading, or -1.
    virtual int descriptor() const { return -1; }
};

/// The tree below an existing folder.
Result<std::shared_ptr<FileSystem>> folder_file_system(const std::string& path);

/// `path` with every link followed (the last one only if asked) and no "..", never leaving the tree.
Io<std::string> resolve_path(const FileSystem& files, std::string_view path, bool follow_last = true);

} // namespace gpuward::os

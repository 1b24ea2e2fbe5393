#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/reading.hpp"
#include "os/fd.hpp"
#include "os/file_system.hpp"

namespace gpuward::os {

/// ENOENT and the like are `unsupported`, EACCES and EPERM `denied`, ENODEV and ESRCH `gone`.
Missing missing_for(int error);

/// A folder of the machine being read. Every kernel file is read through one, so `--root` covers them all.
/// Names are relative and may have several parts. Safe to share among threads.
class Folder {
public:
    /// The top of this machine: ask it for "sys/class/drm".
    static Folder machine();
    /// The top of a tree that stands for a machine.
    static Folder top_of(std::shared_ptr<const FileSystem> files);

    /// Worth its two system calls from about the third read below it, or to pin one /proc/PID.
    Io<Folder> open(std::string_view name) const;
    /// As open, but `list()` on the result needs no second open.
    Io<Folder> open_for_listing(std::string_view name) const;

    Io<std::string> read(std::string_view name, ReadMode mode = ReadMode::attribute,
                         std::size_t limit = kernel_file_limit) const;
    /// Trimmed. Empty or too large is `invalid`.
    Reading<std::string> read_text(std::string_view name) const;
    Reading<std::uint64_t> read_unsigned(std::string_view name, int base = 10) const;
    Reading<std::int64_t> read_signed(std::string_view name) const;

    /// Unsorted, without "." and "..".
    Io<std::vector<std::string>> list(std::string_view name = {}) const;
    Io<std::string> read_link(std::string_view name) const;
    Io<FileStatus> status(std::string_view name, bool follow_link = true) const;
    bool exists(std::string_view name) const { return status(name).has_value(); }

    /// False under `--root` and `demo`, where nothing may be signalled, drained or bound.
    bool is_machine() const { return files_ == nullptr; }
    /// As the machine being read would spell it: "/sys/class/drm". Empty at the top.
    const std::string& path() const { return path_; }
    /// -1 at the top, and where this is not the machine.
    int descriptor() const { return handle_ ? handle_->fd.get() : -1; }
    /// What a forked worker must keep open to go on reading this tree, or -1.
    int tree_descriptor() const { return files_ ? files_->descriptor() : -1; }

private:
    struct OpenFolder {
        OpenFolder(Fd opened, bool listable) : fd(std::move(opened)), unlisted(listable) {}

        Fd fd;
        std::atomic<bool> unlisted; // a descriptor can be listed once
    };

    std::string path_to(std::string_view name) const;
    Io<Folder> open_with(std::string_view name, int flags) const;

    std::shared_ptr<const FileSystem> files_;
    std::shared_ptr<OpenFolder> handle_;
    std::string path_;
};

} // namespace gpuward::os

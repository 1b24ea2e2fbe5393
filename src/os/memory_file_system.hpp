#pragma once

#include <functional>
#include <map>
#include <string>

#include "os/file_system.hpp"

namespace gpuward::os {

/// A tree in memory: a capture, a simulated node or a test's fixture. Filling it is not thread-safe.
class MemoryFileSystem final : public FileSystem {
public:
    struct StoredFile {
        FileStatus status;
        std::string content; // a file's bytes or a link's target
    };

    MemoryFileSystem();

    // `path` is absolute and passes through no link. Missing folders above it are made.
    void add(std::string_view path, StoredFile entry);
    void add_file(std::string_view path, std::string content);
    void add_link(std::string_view path, std::string target);
    void add_folder(std::string_view path);
    /// With all that is below it.
    void remove(std::string_view path);

    /// By path, parents first.
    const std::map<std::string, StoredFile, std::less<>>& entries() const { return entries_; }

    Io<std::string> read(const std::string& path, ReadMode mode, std::size_t limit) const override;
    Io<std::vector<std::string>> list(const std::string& path) const override;
    Io<std::string> read_link(const std::string& path) const override;
    Io<std::string> read_link_directly(const std::string& path) const override;
    Io<FileStatus> status(const std::string& path, bool follow_link) const override;

private:
    using Entries = std::map<std::string, StoredFile, std::less<>>;
    Io<Entries::const_iterator> locate(const std::string& path, bool follow_link) const;

    Entries entries_;
};

} // namespace gpuward::os

#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "os/memory_file_system.hpp"
#include "sources/capture/manifest.hpp"

namespace gpuward::sim {

/// A node's files, and what files alone cannot say: which reads fail or hang.
struct Tree {
    std::shared_ptr<os::MemoryFileSystem> files = std::make_shared<os::MemoryFileSystem>();
    sources::Manifest manifest;
};

/// Writes into one folder of a tree, as the kernel would.
class FolderWriter {
public:
    FolderWriter(Tree& tree, std::string path);

    const std::string& path() const { return path_; }
    FolderWriter folder(std::string_view name) const { return {*tree_, path_to(name)}; }
    FolderWriter at(std::string absolute_path) const { return {*tree_, std::move(absolute_path)}; }
    /// The same folder, where each file that is written fails to read with `error`; 0 for none.
    FolderWriter failing_with(int error) const;

    void bytes(std::string_view name, std::string content) const;
    void line(std::string_view name, std::string_view text) const;
    template <std::integral T>
    void line(std::string_view name, T number) const {
        line(name, std::to_string(number));
    }
    /// A relative link that ends in the target's own name, as sysfs makes them.
    void link(std::string_view name, std::string_view absolute_target) const;
    void literal_link(std::string_view name, std::string target) const;
    void character_device(std::string_view name, std::uint32_t major, std::uint32_t minor) const;

private:
    std::string path_to(std::string_view name) const;

    Tree* tree_;
    std::string path_;
    int error_ = 0;
};

} // namespace gpuward::sim

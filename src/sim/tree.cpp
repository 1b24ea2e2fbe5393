#include "sim/tree.hpp"

namespace gpuward::sim {

FolderWriter::FolderWriter(Tree& tree, std::string path) : tree_(&tree), path_(std::move(path)) {
    if (!path_.empty()) tree.files->add_folder(path_);
}

std::string FolderWriter::path_to(std::string_view name) const {
    return (path_ + '/').append(name);
}

FolderWriter FolderWriter::failing_with(int error) const {
    FolderWriter failing = *this;
    failing.error_ = error;
    return failing;
}

void FolderWriter::bytes(std::string_view name, std::string content) const {
    const std::string path = path_to(name);
    tree_->files->add_file(path, std::move(content));
    if (error_ != 0) tree_->manifest.failures[{sources::AccessKind::read, path}] = error_;
}

void FolderWriter::line(std::string_view name, std::string_view text) const {
    bytes(name, std::string(text) + '\n');
}

void FolderWriter::link(std::string_view name, std::string_view absolute_target) const {
    const std::string path = path_to(name);
    std::size_t shared = 0; // the length of the folders that both paths start with
    for (std::size_t at = 0; at < path.size() && at < absolute_target.size() && path[at] == absolute_target[at]; ++at) {
        if (path[at] == '/') shared = at + 1;
    }
    std::string way;
    for (const char letter : std::string_view(path).substr(shared)) {
        if (letter == '/') way += "../";
    }
    tree_->files->add_link(path, way.append(absolute_target.substr(shared)));
}

void FolderWriter::literal_link(std::string_view name, std::string target) const {
    tree_->files->add_link(path_to(name), std::move(target));
}

void FolderWriter::character_device(std::string_view name, std::uint32_t major, std::uint32_t minor) const {
    const os::FileStatus status{
        .kind = os::FileKind::character_device, .mode = 0666, .device_major = major, .device_minor = minor};
    tree_->files->add(path_to(name), {.status = status});
}

} // namespace gpuward::sim

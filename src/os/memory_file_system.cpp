#include "os/memory_file_system.hpp"

#include <cerrno>

namespace gpuward::os {

// All that is below a folder sorts before the folder's name with this appended.
constexpr char after_slash = '/' + 1;

MemoryFileSystem::MemoryFileSystem() {
    entries_["/"].status = {FileKind::folder, 0755};
}

void MemoryFileSystem::add(std::string_view path, StoredFile entry) {
    entries_.insert_or_assign(std::string(path), std::move(entry));
    for (std::size_t end = path.rfind('/'); end != 0 && end != std::string_view::npos; end = path.rfind('/', end - 1)) {
        if (entries_.contains(path.substr(0, end))) return;
        entries_.emplace(path.substr(0, end), StoredFile{{FileKind::folder, 0755}});
    }
}

void MemoryFileSystem::add_file(std::string_view path, std::string content) {
    add(path, {{}, std::move(content)});
}

void MemoryFileSystem::add_link(std::string_view path, std::string target) {
    add(path, {{FileKind::link, 0777}, std::move(target)});
}

void MemoryFileSystem::add_folder(std::string_view path) {
    add(path, {{FileKind::folder, 0755}});
}

void MemoryFileSystem::remove(std::string_view path) {
    const std::string name(path);
    entries_.erase(entries_.lower_bound(name + '/'), entries_.lower_bound(name + after_slash));
    entries_.erase(name);
}

Io<MemoryFileSystem::Entries::const_iterator> MemoryFileSystem::locate(const std::string& path,
                                                                       bool follow_link) const {
    auto found = entries_.find(path);
    if (found != entries_.end() && (!follow_link || found->second.status.kind != FileKind::link)) return found;
    const auto resolved = resolve_path(*this, path, follow_link);
    if (!resolved) return tl::unexpected(resolved.error());
    found = entries_.find(*resolved);
    if (found == entries_.end()) return tl::unexpected(ENOENT);
    return found;
}

Io<std::string> MemoryFileSystem::read(const std::string& path, ReadMode mode, std::size_t limit) const {
    const auto found = locate(path, true);
    if (!found) return tl::unexpected(found.error());
    const StoredFile& entry = (*found)->second;
    if (entry.status.kind != FileKind::regular) {
        return tl::unexpected(entry.status.kind == FileKind::folder ? EISDIR : EINVAL);
    }
    if (entry.content.size() > limit && mode != ReadMode::head) return tl::unexpected(EFBIG);
    return entry.content.substr(0, limit);
}

Io<std::vector<std::string>> MemoryFileSystem::list(const std::string& path) const {
    const auto found = locate(path, true);
    if (!found) return tl::unexpected(found.error());
    const auto& [folder, entry] = **found;
    if (entry.status.kind != FileKind::folder) return tl::unexpected(ENOTDIR);
    const std::string prefix = folder == "/" ? folder : folder + '/';
    std::vector<std::string> names;
    for (auto next = entries_.upper_bound(prefix); next != entries_.end() && next->first.starts_with(prefix);) {
        const std::size_t slash = next->first.find('/', prefix.size());
        if (slash == std::string::npos) {
            names.push_back(next++->first.substr(prefix.size()));
        } else {
            next = entries_.lower_bound(next->first.substr(0, slash) + after_slash);
        }
    }
    return names;
}

Io<std::string> MemoryFileSystem::read_link(const std::string& path) const {
    return locate(path, false).and_then([&](Entries::const_iterator found) {
        return read_link_directly(found->first);
    });
}

Io<std::string> MemoryFileSystem::read_link_directly(const std::string& path) const {
    const auto found = entries_.find(path);
    if (found == entries_.end()) return tl::unexpected(ENOENT);
    if (found->second.status.kind != FileKind::link) return tl::unexpected(EINVAL);
    return found->second.content;
}

Io<FileStatus> MemoryFileSystem::status(const std::string& path, bool follow_link) const {
    return locate(path, follow_link).map([](Entries::const_iterator found) { return found->second.status; });
}

} // namespace gpuward::os

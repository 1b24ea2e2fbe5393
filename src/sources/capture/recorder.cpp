#include "sources/capture/recorder.hpp"

#include <algorithm>
#include <cerrno>

#include "kernel/fdinfo.hpp"

namespace gpuward::sources {
namespace {

std::string_view from_top(const std::string& path) {
    return std::string_view(path).substr(path.empty() ? 0 : 1);
}

bool lists_descriptors(std::string_view folder) {
    return folder.starts_with("/proc/") && folder.ends_with("/fd");
}

} // namespace

int FileRecorder::known_failure(const AccessKey& key) const {
    const std::lock_guard lock(mutex_);
    const auto found = recording_.failures.find(key);
    return found == recording_.failures.end() ? 0 : found->second;
}

tl::unexpected<int> FileRecorder::keep_failure(const AccessKey& key, int error) const {
    const std::lock_guard lock(mutex_);
    recording_.failures.emplace(key, error);
    return tl::unexpected(error);
}

/// What is at a path that passes through no link, less a file's content.
os::Io<os::MemoryFileSystem::StoredFile> FileRecorder::learn(const std::string& path) const {
    {
        const std::lock_guard lock(mutex_);
        const auto known = recording_.files.entries().find(path);
        if (known != recording_.files.entries().end()) {
            const auto& [status, content] = known->second;
            return os::MemoryFileSystem::StoredFile{status, status.kind == os::FileKind::link ? content : ""};
        }
    }
    const auto status = machine_.status(from_top(path), false);
    if (!status) return tl::unexpected(status.error());
    os::MemoryFileSystem::StoredFile entry{*status};
    if (status->kind == os::FileKind::link) {
        auto target = machine_.read_link(from_top(path));
        if (!target) return keep_failure({AccessKind::read_link, path}, target.error());
        entry.content = std::move(*target);
    }
    const std::lock_guard lock(mutex_);
    if (!recording_.files.entries().contains(path)) recording_.files.add(path, entry);
    return entry;
}

os::Io<std::string> FileRecorder::read_link_directly(const std::string& path) const {
    auto entry = learn(path);
    if (!entry || entry->status.kind != os::FileKind::link) return tl::unexpected(entry ? EINVAL : entry.error());
    return std::move(entry->content);
}

os::Io<std::string> FileRecorder::read_link(const std::string& path) const {
    const AccessKey key{AccessKind::read_link, failure_path(*this, path)};
    const std::string_view folder = std::string_view(key.second).substr(0, key.second.rfind('/'));
    if (!lists_descriptors(folder)) {
        auto target = read_link_directly(key.second);
        if (!target && target.error() != EINVAL) return keep_failure(key, target.error());
        return target;
    }
    // The names of other open files are private, and a node can have millions.
    auto target = machine_.read_link(from_top(path));
    if (target ? !kernel::parse_gpu_node(*target) : target.error() == ENOENT) return target;
    const std::lock_guard lock(mutex_);
    recording_.files.add_link(key.second, target.value_or("/dev/null"));
    if (!target) recording_.failures.emplace(key, target.error());
    return target;
}

os::Io<os::FileStatus> FileRecorder::status(const std::string& path, bool follow_link) const {
    const auto entry =
        os::resolve_path(*this, path, follow_link).and_then([&](const auto& real) { return learn(real); });
    if (!entry) return keep_failure({AccessKind::status, failure_path(*this, path)}, entry.error());
    return entry->status;
}

os::Io<std::vector<std::string>> FileRecorder::list(const std::string& path) const {
    const AccessKey key{AccessKind::list, failure_path(*this, path)};
    if (const int error = known_failure(key)) return tl::unexpected(error);
    const auto real = os::resolve_path(*this, path);
    if (!real) return keep_failure(key, real.error());
    {
        const std::lock_guard lock(mutex_);
        if (const auto known = listings_.find(*real); known != listings_.end()) return known->second;
    }
    auto names = machine_.list(from_top(*real));
    if (!names) return keep_failure(key, names.error());
    if (lists_descriptors(*real)) return names;
    const std::string folder = *real == "/" ? "/" : *real + '/';
    std::erase_if(*names, [&](const std::string& name) { return !learn(folder + name); });
    const std::lock_guard lock(mutex_);
    return listings_.emplace(*real, std::move(*names)).first->second;
}

os::Io<std::string> FileRecorder::read(const std::string& path, os::ReadMode mode, std::size_t limit) const {
    const AccessKey key{AccessKind::read, failure_path(*this, path)};
    if (const int error = known_failure(key)) return tl::unexpected(error);
    const auto real = os::resolve_path(*this, path);
    const auto entry = real.and_then([&](const std::string& found) { return learn(found); });
    if (!entry) return keep_failure(key, entry.error());
    if (entry->status.kind != os::FileKind::regular) return keep_failure(key, EINVAL);
    {
        const std::lock_guard lock(mutex_);
        if (read_files_.contains(*real)) return recording_.files.read(*real, mode, limit);
        reads_under_way_.emplace(key.second, Clock::now());
    }
    auto content = machine_.read(from_top(*real), mode, limit);
    const std::lock_guard lock(mutex_);
    reads_under_way_.erase(key.second);
    if (!content) {
        recording_.failures.emplace(key, content.error());
    } else if (read_files_.insert(*real).second) {
        recording_.files.add(*real, {entry->status, *content});
    }
    return content;
}

RecordedFiles FileRecorder::finish(Seconds patience, const std::vector<std::string>& hung_folders) const {
    const std::lock_guard lock(mutex_);
    RecordedFiles done = recording_;
    const auto is_hung = [&](const std::string& path) {
        return std::ranges::any_of(hung_folders,
                                   [&](const std::string& folder) { return path.starts_with(folder + '/'); });
    };
    // A file that is absent from the tree gives that error anyway, so it needs no entry.
    std::erase_if(done.failures, [&](const auto& failure) {
        const std::string& path = failure.first.second;
        return failure.second == ENOENT && !done.files.entries().contains(path) && !is_hung(path);
    });
    for (const auto& [path, started] : reads_under_way_) {
        if (Clock::now() - started >= patience) done.failures[{AccessKind::read, path}] = never_returns;
    }
    for (const std::string& folder : hung_folders) done.failures[{AccessKind::anything_absent, folder}] = never_returns;
    for (const auto& [path, entry] : done.files.entries()) {
        if (entry.status.kind == os::FileKind::regular && !read_files_.contains(path) && is_hung(path)) {
            done.failures.emplace(AccessKey{AccessKind::read, path}, never_returns);
        }
    }
    return done;
}

} // namespace gpuward::sources

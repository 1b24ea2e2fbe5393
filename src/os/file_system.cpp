#include "os/file_system.hpp"

#include <fcntl.h>
#include <sys/syscall.h>

#include <cerrno>
#include <climits>
#include <cstdlib>

#include "base/text.hpp"
#include "os/fd.hpp"
#include "os/raw_io.hpp"

namespace gpuward::os {
namespace {

/// openat2 with RESOLVE_IN_ROOT, spelt out because the headers of old systems lack it.
int open_in_root(int root, const char* path, int flags) {
    constexpr long openat2_call = 437;
    constexpr std::uint64_t resolve_in_root = 0x10;
    const std::uint64_t how[] = {static_cast<std::uint64_t>(flags), 0, resolve_in_root};
    return static_cast<int>(::syscall(openat2_call, root, path, how, sizeof how));
}

/// Follows `path` one part at a time. `read_link` is given paths that pass through no link.
template <class ReadLink>
Io<std::string> follow_links(std::string_view path, bool follow_last, ReadLink read_link) {
    constexpr int most_links = 40;
    std::string resolved;
    std::string pending(path);
    std::string_view rest = pending;
    for (int links = 0; !rest.empty();) {
        const std::string_view part = take_until(rest, '/');
        if (part.empty() || part == ".") continue;
        if (part == "..") {
            resolved.resize(resolved.empty() ? 0 : resolved.rfind('/'));
            continue;
        }
        const std::size_t parent_length = resolved.size();
        resolved.append("/").append(part);
        if (rest.empty() && !follow_last) break;
        Io<std::string> target = read_link(resolved);
        if (!target && target.error() == EINVAL) continue;
        if (!target) return target;
        if (++links > most_links) return tl::unexpected(ELOOP);
        if (target->size() + rest.size() > PATH_MAX) return tl::unexpected(ENAMETOOLONG);
        resolved.resize(target->starts_with('/') ? 0 : parent_length);
        pending = *target + '/' + std::string(rest);
        rest = pending;
    }
    return resolved.empty() ? "/" : resolved;
}

class FolderFileSystem final : public FileSystem {
public:
    explicit FolderFileSystem(Fd top) : top_(std::move(top)) {}

    Io<std::string> read(const std::string& path, ReadMode mode, std::size_t limit) const override {
        if (!path.starts_with("/sys/") && !path.starts_with("/proc/")) {
            const auto facts = status(path, true);
            if (facts && facts->kind != FileKind::regular) return tl::unexpected(EINVAL);
        }
        return open(path, O_RDONLY | O_NOCTTY).and_then([&](const Fd& fd) {
            return read_descriptor(fd.get(), mode, limit);
        });
    }

    Io<std::vector<std::string>> list(const std::string& path) const override {
        return open(path, O_RDONLY | O_DIRECTORY).and_then([](const Fd& fd) { return list_descriptor(fd.get()); });
    }

    Io<std::string> read_link(const std::string& path) const override {
        const auto link = open(path, O_PATH | O_NOFOLLOW);
        if (!link) return tl::unexpected(link.error());
        return read_link_at(link->get(), "").map_error([](int error) { return error == ENOENT ? EINVAL : error; });
    }

    Io<FileStatus> status(const std::string& path, bool follow_link) const override {
        return open(path, O_PATH | (follow_link ? 0 : O_NOFOLLOW)).and_then([](const Fd& fd) {
            return status_at(fd.get(), "", AT_EMPTY_PATH);
        });
    }

    int descriptor() const override { return top_.get(); }

private:
    Io<Fd> open(const std::string& path, int flags) const {
        flags |= O_CLOEXEC;
        const char* whole = path.empty() ? "/" : path.c_str();
        Fd fd(open_in_root(top_.get(), whole, flags));
        // Linux before 5.6 and some sandboxes lack the call, and a rename anywhere can make it give up.
        if (!fd && (errno == ENOSYS || errno == EPERM || errno == EAGAIN)) return open_by_steps(path, flags);
        if (!fd) return tl::unexpected(errno);
        return fd;
    }

    Io<Fd> open_by_steps(const std::string& path, int flags) const {
        const auto resolved = follow_links(path, (flags & O_NOFOLLOW) == 0, [&](const std::string& step) {
            return read_link_at(top_.get(), step.c_str() + 1);
        });
        if (!resolved) return tl::unexpected(resolved.error());
        Fd fd(::openat(top_.get(), ('.' + *resolved).c_str(), flags | O_NOFOLLOW));
        if (!fd) return tl::unexpected(errno);
        return fd;
    }

    Fd top_;
};

} // namespace

Result<std::shared_ptr<FileSystem>> folder_file_system(const std::string& path) {
    Fd top(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!top) return fail_system(errno, path);
    return std::make_shared<FolderFileSystem>(std::move(top));
}

Io<std::string> resolve_path(const FileSystem& files, std::string_view path, bool follow_last) {
    return follow_links(path, follow_last, [&](const std::string& step) { return files.read_link_directly(step); });
}

} // namespace gpuward::os

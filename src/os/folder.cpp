#include "os/folder.hpp"

#include <fcntl.h>

#include <cerrno>
#include <climits>

#include "base/text.hpp"
#include "os/raw_io.hpp"

namespace gpuward::os {
namespace {

/// A name as the *at calls want it, made without allocating.
class KernelPath {
public:
    KernelPath(const Folder& folder, std::string_view name) : base(folder.descriptor()) {
        char* end = text;
        if (base < 0) {
            base = AT_FDCWD;
            *end++ = '/';
        } else if (name.empty()) {
            name = ".";
        }
        // A name too long for the buffer is cut to one that the kernel refuses.
        end[name.copy(end, PATH_MAX)] = '\0';
    }

    int base;
    char text[PATH_MAX + 2];
};

Io<Fd> open_below(const Folder& folder, std::string_view name, int flags) {
    const KernelPath path(folder, name);
    Fd fd(::openat(path.base, path.text, flags | O_CLOEXEC));
    if (!fd) return tl::unexpected(errno);
    return fd;
}

template <class T, class Parse>
Reading<T> parsed(const Io<std::string>& content, Parse parse) {
    return content ? Reading<T>::from(parse(*content)) : missing_for(content.error());
}

} // namespace

Missing missing_for(int error) {
    switch (error) {
    case ENOENT:
    case ENOTDIR:
    case EOPNOTSUPP:
    case EINVAL:
    case ENODATA: return Missing::unsupported;
    case EACCES:
    case EPERM: return Missing::denied;
    case ENODEV:
    case ENXIO:
    case ESRCH: return Missing::gone;
    case EBUSY: return Missing::resetting;
    case ETIME:
    case ETIMEDOUT: return Missing::timeout;
    default: return Missing::invalid;
    }
}

Folder Folder::machine() {
    return {};
}

Folder Folder::top_of(std::shared_ptr<const FileSystem> files) {
    Folder top;
    top.files_ = std::move(files);
    return top;
}

std::string Folder::path_to(std::string_view name) const {
    if (name.empty()) return path_;
    std::string path;
    path.reserve(path_.size() + 1 + name.size());
    return std::move(path.append(path_).append("/").append(name));
}

Io<Folder> Folder::open_with(std::string_view name, int flags) const {
    Folder below;
    below.files_ = files_;
    below.path_ = path_to(name);
    if (files_) {
        const auto facts = files_->status(below.path_, true);
        if (!facts || facts->kind != FileKind::folder) return tl::unexpected(facts ? ENOTDIR : facts.error());
        return below;
    }
    auto fd = open_below(*this, name, flags | O_DIRECTORY);
    if (!fd) return tl::unexpected(fd.error());
    below.handle_ = std::make_shared<OpenFolder>(std::move(*fd), flags != O_PATH);
    return below;
}

Io<Folder> Folder::open(std::string_view name) const {
    return open_with(name, O_PATH);
}

Io<Folder> Folder::open_for_listing(std::string_view name) const {
    return open_with(name, O_RDONLY);
}

Io<std::string> Folder::read(std::string_view name, ReadMode mode, std::size_t limit) const {
    if (files_) return files_->read(path_to(name), mode, limit);
    const auto fd = open_below(*this, name, O_RDONLY | O_NOCTTY);
    if (!fd) return tl::unexpected(fd.error());
    return read_descriptor(fd->get(), mode, limit);
}

Reading<std::string> Folder::read_text(std::string_view name) const {
    return parsed<std::string>(read(name), [](std::string_view content) {
        return trim(content).empty() ? std::nullopt : std::optional<std::string>(trim(content));
    });
}

Reading<std::uint64_t> Folder::read_unsigned(std::string_view name, int base) const {
    return parsed<std::uint64_t>(read(name), [base](std::string_view text) { return parse_unsigned(text, base); });
}

Reading<std::int64_t> Folder::read_signed(std::string_view name) const {
    return parsed<std::int64_t>(read(name), parse_signed);
}

Io<std::vector<std::string>> Folder::list(std::string_view name) const {
    if (files_) return files_->list(path_to(name));
    if (name.empty() && handle_ && handle_->unlisted.exchange(false)) return list_descriptor(descriptor());
    const auto fd = open_below(*this, name, O_RDONLY | O_DIRECTORY);
    if (!fd) return tl::unexpected(fd.error());
    return list_descriptor(fd->get());
}

Io<std::string> Folder::read_link(std::string_view name) const {
    if (files_) return files_->read_link(path_to(name));
    const KernelPath path(*this, name);
    return read_link_at(path.base, path.text);
}

Io<FileStatus> Folder::status(std::string_view name, bool follow_link) const {
    if (files_) return files_->status(path_to(name), follow_link);
    const KernelPath path(*this, name);
    return status_at(path.base, path.text, follow_link ? 0 : AT_SYMLINK_NOFOLLOW);
}

} // namespace gpuward::os

#include "os/trusted_files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <climits>

#include "base/text.hpp"
#include "os/back_off.hpp"
#include "os/raw_io.hpp"

namespace gpuward::os {
namespace {

constexpr int most_links_followed = 40;

bool is_ours_or_roots(const struct stat& status) {
    return status.st_uid == 0 || status.st_uid == ::geteuid();
}

bool others_can_write(const struct stat& status) {
    return (status.st_mode & (S_IWGRP | S_IWOTH)) != 0;
}

std::string parent_of(const std::string& path) {
    const std::size_t slash = path.rfind('/');
    return slash == std::string::npos ? "." : path.substr(0, std::max<std::size_t>(slash, 1));
}

Result<struct stat> status_of(const std::string& path) {
    struct stat status{};
    if (::lstat(path.c_str(), &status) != 0) return fail_system(errno, "cannot use " + path);
    return status;
}

/// Goes down from `reached`, which has no links, one name at a time, so that each link is judged before it is followed.
Result<std::string> descend(std::string reached, std::string_view path, bool makes, int& links) {
    if (path.starts_with('/')) reached = "/";
    for (const std::string_view name : split(path, '/')) {
        if (name.empty() || name == ".") continue;
        const std::string next =
            name == ".." ? parent_of(reached) : fmt::format("{}/{}", reached == "/" ? "" : reached, name);
        auto status = status_of(next);
        if (!status && status.error().system_code == ENOENT && makes) {
            if (::mkdir(next.c_str(), 0755) != 0 && errno != EEXIST) return fail_system(errno, "cannot make " + next);
            status = status_of(next);
            const Fd made(::open(next.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
            if (status && is_ours_or_roots(*status)) ::fchmod(made.get(), 0755); // whatever the umask, users read it
        }
        if (!status) return pass_on(status);
        if (!is_ours_or_roots(*status)) {
            if (S_ISLNK(status->st_mode)) return fail("{} is another user's link", next);
            const auto parent = status_of(reached);
            if (parent && others_can_write(*parent)) return fail("another user could have made {}", next);
        }
        if (!S_ISLNK(status->st_mode)) {
            reached = next;
            continue;
        }
        const auto target =
            ++links > most_links_followed ? tl::unexpected(ELOOP) : read_link_at(AT_FDCWD, next.c_str());
        if (!target) return fail_system(target.error(), "cannot follow " + next);
        auto followed = descend(reached, *target, false, links);
        if (!followed) return followed;
        reached = std::move(*followed);
    }
    return reached;
}

Result<std::string> reach_folder(const std::string& path, bool makes) {
    char here[PATH_MAX] = "/";
    if (!path.starts_with('/') && ::getcwd(here, sizeof here) == nullptr)
        return fail_system(errno, "cannot use " + path);
    int links = 0;
    return descend(here, path, makes, links);
}

Result<> judge_file(const std::string& path, const struct stat& status) {
    if (S_ISLNK(status.st_mode) || (S_ISREG(status.st_mode) && status.st_nlink > 1)) return fail("{} is a link", path);
    if (!S_ISREG(status.st_mode)) return fail("{} is not a plain file", path);
    const auto is_the_folder_owners = [&] {
        const auto folder = status_of(parent_of(path));
        return folder && folder->st_uid == status.st_uid;
    };
    if (others_can_write(status) || !(is_ours_or_roots(status) || is_the_folder_owners()))
        return fail("another user could have written {}", path);
    return {};
}

} // namespace

Result<std::string> trusted_folder(const std::string& path) {
    return reach_folder(path, false);
}

Result<std::string> make_trusted_folder(const std::string& path) {
    return reach_folder(path, true);
}

Result<> check_trusted_file(const std::string& path) {
    return status_of(path).and_then([&](const struct stat& status) { return judge_file(path, status); });
}

Result<Fd> open_trusted_file(const std::string& path, int flags, unsigned mode) {
    const int safe_flags = (flags & ~(O_CREAT | O_EXCL)) | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    Fd file(::open(path.c_str(), safe_flags));
    if (!file && errno == ENOENT && (flags & O_CREAT) != 0) {
        file = Fd(::open(path.c_str(), safe_flags | O_CREAT | O_EXCL, mode));
        if (!file && errno == EEXIST) return open_trusted_file(path, flags & ~O_CREAT, mode);
        if (!file) return fail_system(errno, "cannot make " + path);
        ::fchmod(file.get(), mode);
        // Only root may give a file away, and a file that stays ours is still of use.
        if (const auto folder = status_of(parent_of(path)); folder && ::geteuid() == 0 && folder->st_uid != 0)
            std::ignore = ::fchown(file.get(), folder->st_uid, folder->st_gid);
    }
    if (!file && errno == ELOOP) return fail("{} is a link", path);
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) return fail_system(errno, "cannot open " + path);
    return judge_file(path, status).map([&] { return std::move(file); });
}

Result<Fd> lock_private_file(const std::string& path, Seconds patience) {
    auto lock = open_trusted_file(path, O_RDWR | O_CREAT, 0600);
    BackOff pauses{.pause = Seconds(0.002), .longest_pause = Seconds(0.05), .deadline = deadline_after(patience)};
    while (lock && ::flock(lock->get(), LOCK_EX | LOCK_NB) != 0) {
        if (const int error = errno; error != EWOULDBLOCK || !pauses.wait())
            return fail_system(error, "cannot lock " + path);
    }
    return lock;
}

} // namespace gpuward::os

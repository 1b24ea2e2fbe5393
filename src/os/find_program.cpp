#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "base/text.hpp"
#include "os/child.hpp"

namespace gpuward::os {
namespace {

bool only_root_can_change(std::string path) {
    for (bool is_program = true; !path.empty(); is_program = false) {
        struct stat facts{};
        if (::stat(path.c_str(), &facts) != 0 || facts.st_uid != 0) return false;
        const bool others_write =
            (facts.st_mode & S_IWOTH) != 0 || ((facts.st_mode & S_IWGRP) != 0 && facts.st_gid != 0);
        // In a sticky folder such as /tmp, nobody else can replace what root made.
        if (others_write && (is_program || (facts.st_mode & S_ISVTX) == 0)) return false;
        path.resize(path.rfind('/'));
    }
    return true;
}

bool is_usable_program(const std::string& path) {
    struct stat program{};
    struct stat self{};
    if (::stat(path.c_str(), &program) != 0 || !S_ISREG(program.st_mode) || ::access(path.c_str(), X_OK) != 0)
        return false;
    if (::stat("/proc/self/exe", &self) == 0 && self.st_dev == program.st_dev && self.st_ino == program.st_ino)
        return false;
    // A link to another copy of us would call this one back.
    char resolved[PATH_MAX];
    if (::realpath(path.c_str(), resolved) != nullptr && std::string_view(resolved).ends_with("/gpuward") &&
        !path.ends_with("/gpuward")) {
        return false;
    }
    return ::geteuid() != 0 || is_safe_for_root(path);
}

} // namespace

bool is_safe_for_root(const std::string& path) {
    char resolved[PATH_MAX];
    struct stat link{};
    return ::lstat(path.c_str(), &link) == 0 && link.st_uid == 0 && only_root_can_change(path) &&
           ::realpath(path.c_str(), resolved) != nullptr && only_root_can_change(resolved);
}

std::optional<std::string> find_program(std::string_view name, std::span<const std::string_view> also_in) {
    if (name.starts_with('/'))
        return is_usable_program(std::string(name)) ? std::optional<std::string>(name) : std::nullopt;
    auto folders = split(own_variable("PATH").value_or("/usr/local/bin:/usr/bin:/bin"), ':');
    folders.insert(folders.end(), also_in.begin(), also_in.end());
    for (const std::string_view folder : folders) {
        std::string path = fmt::format("{}/{}", folder, name);
        if (folder.starts_with('/') && is_usable_program(path)) return path;
    }
    return std::nullopt;
}

} // namespace gpuward::os

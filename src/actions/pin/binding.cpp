#include "actions/pin/binding.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>

#include "os/files.hpp"
#include "os/folder.hpp"

namespace gpuward::pin {
namespace {

constexpr std::size_t word_bits = 8 * sizeof(unsigned long);

/// The kernel's form of a set of CPUs or NUMA nodes.
std::vector<unsigned long> bit_mask(std::span<const int> members, std::size_t bits) {
    std::vector<unsigned long> mask(bits / word_bits);
    for (const std::size_t member : members) {
        if (member < bits) mask[member / word_bits] |= 1UL << member % word_bits;
    }
    return mask;
}

Result<> write_own_setting(const char* path, std::string_view content) {
    const os::Fd fd(::open(path, O_WRONLY | O_CLOEXEC));
    if (!fd) return fail_system(errno, fmt::format("--isolate cannot write {}", path));
    return os::write_all(fd.get(), content);
}

/// Without privileges that takes a user namespace too, in which the user stays who they are.
Result<> enter_mount_namespace() {
    if (::unshare(CLONE_NEWNS) == 0) return {};
    const uid_t uid = ::geteuid();
    const gid_t gid = ::getegid();
    if (::unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) {
        return fail_system(errno, "--isolate needs root or unprivileged user namespaces");
    }
    return write_own_setting("/proc/self/setgroups", "deny")
        .and_then([&] { return write_own_setting("/proc/self/uid_map", fmt::format("{0} {0} 1", uid)); })
        .and_then([&] { return write_own_setting("/proc/self/gid_map", fmt::format("{0} {0} 1", gid)); });
}

/// Makes one entry of the covered /dev/dri appear in the new one.
bool show_again(const os::Folder& covered, const std::string& name) {
    const std::string path = "/dev/dri/" + name;
    const auto facts = covered.status(name, false);
    if (!facts) return true;
    if (facts->kind == os::FileKind::link) {
        return ::symlink(covered.read_link(name).value_or("").c_str(), path.c_str()) == 0;
    }
    const bool made = facts->kind == os::FileKind::folder ? ::mkdir(path.c_str(), 0755) == 0
                                                          : ::mknod(path.c_str(), S_IFREG | 0600, 0) == 0;
    const std::string source = fmt::format("/proc/self/fd/{}/{}", covered.descriptor(), name);
    return made && ::mount(source.c_str(), path.c_str(), nullptr, MS_BIND | MS_REC, nullptr) == 0;
}

} // namespace

Result<> bind_to_cpus(std::span<const int> cpus) {
    constexpr std::size_t most_cpus = 16384;
    std::vector<unsigned long> wanted = bit_mask(cpus, most_cpus);
    std::vector<unsigned long> allowed(wanted.size());
    if (::syscall(SYS_sched_getaffinity, 0, most_cpus / 8, allowed.data()) < 0) return fail_system(errno, "--bind");
    std::transform(wanted.begin(), wanted.end(), allowed.begin(), wanted.begin(), std::bit_and());
    if (std::ranges::all_of(wanted, std::logical_not())) {
        return fail(
            "--bind: this process may use none of the GPU's CPUs ({}), so it stays where it is. Turn off the "
            "launcher's own binding: mpirun --bind-to none, srun --cpu-bind=none",
            format_number_list({cpus.begin(), cpus.end()}));
    }
    if (::syscall(SYS_sched_setaffinity, 0, most_cpus / 8, wanted.data()) != 0) return fail_system(errno, "--bind");
    return {};
}

Result<> bind_to_memory(std::span<const int> numa_nodes) {
    constexpr std::size_t most_nodes = 1024;
    constexpr int policy_bind = 2; // MPOL_BIND
    if (::syscall(SYS_set_mempolicy, policy_bind, bit_mask(numa_nodes, most_nodes).data(), most_nodes + 1) == 0)
        return {};
    return fail_system(errno, "--bind leaves memory unbound, as NUMA node " +
                                  format_number_list({numa_nodes.begin(), numa_nodes.end()}) + " is refused");
}

Result<> hide_render_nodes(std::span<const std::string> paths) {
    if (const auto entered = enter_mount_namespace(); !entered) return entered;
    // The host's later mounts still arrive, and none of ours leaves.
    if (::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
        return fail_system(errno, "--isolate cannot make its mounts private");
    }
    const auto covered = os::Folder::machine().open("dev/dri");
    const auto names = covered.and_then([](const os::Folder& folder) { return folder.list(); });
    if (!names) return fail_system(names.error(), "--isolate cannot list /dev/dri");
    if (::mount("gpuward", "/dev/dri", "tmpfs", MS_NOSUID | MS_NOEXEC, "mode=755,size=64k") != 0) {
        return fail_system(errno, "--isolate cannot mount on /dev/dri");
    }
    for (const std::string& name : *names) {
        if (std::ranges::count(paths, "/dev/dri/" + name) > 0) continue;
        if (!show_again(*covered, name)) return fail_system(errno, "--isolate cannot keep /dev/dri/" + name);
    }
    return {};
}

} // namespace gpuward::pin

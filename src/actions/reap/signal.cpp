#include "actions/reap/signal.hpp"

#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "kernel/cgroup.hpp"
#include "sources/processes/holdings.hpp"
#include "sources/processes/proc_view.hpp"

namespace gpuward::reap {
namespace {

#ifdef SYS_pidfd_send_signal
constexpr long pidfd_send_signal_call = SYS_pidfd_send_signal;
#else
constexpr long pidfd_send_signal_call = 424; // the same on every architecture
#endif

Failure has_ended(int pid) {
    return Failure(Error{fmt::format("PID {} has ended", pid), ESRCH});
}

/// In a copy of /proc, or another namespace's, the same numbers name other processes.
bool proc_is_ours(const os::Folder& root, const os::Folder& process) {
    struct statfs kind{};
    return ::fstatfs(process.descriptor(), &kind) == 0 && kind.f_type == PROC_SUPER_MAGIC &&
           root.read_link("proc/self") == std::to_string(::getpid());
}

Result<> confirm_same_process(const os::Folder& folder, int pid, std::uint64_t start_ticks) {
    const auto state = sources::living_state(folder.read("stat"), start_ticks);
    if (!state) return has_ended(pid);
    if (state == sources::unread_state) return fail("cannot read /proc/{}/stat", pid);
    return {};
}

Result<> confirm_same_owner(const os::Folder& folder, const Process& process) {
    const Ownership owner = process.shown_owner();
    if (owner.unknown) return {}; // then nothing was decided by it
    const auto now = kernel::parse_cgroup_inside_containers(folder.read("cgroup", os::ReadMode::to_end).value_or(""));
    if (!now) return fail("cannot read /proc/{}/cgroup", *process.local_pid);
    const bool same = now->pod_uid == owner.pod_uid && now->slurm_sluid == owner.slurm_sluid &&
                      (now->slurm_job.empty() || now->slurm_job == owner.slurm_job);
    return same ? Result<>() : fail("PID {} has moved to another job or pod", *process.local_pid);
}

Result<> confirm_holds_gpu(const os::Folder& root, const os::Folder& folder, const Snapshot& snapshot,
                           const Process& process) {
    const int pid = *process.local_pid;
    const auto holdings = sources::read_holdings(root, folder);
    if (!holdings) return fail_system(holdings.error(), fmt::format("cannot see what PID {} has open", pid));
    const auto is_held = [&](const GpuUse& use) { return holdings->include(snapshot.gpus[use.gpu]); };
    const bool only_opened_driver = process.gpus.empty() && holdings->has(sources::Holdings::Node::Kind::kfd);
    if (only_opened_driver || std::ranges::any_of(process.gpus, is_held)) return {};
    return fail("PID {} does not have the GPU open, so the driver's record may be an earlier process's", pid);
}

Result<> send_through(const os::Folder& folder, int pid, std::uint64_t start_ticks, int signal) {
    if (::syscall(pidfd_send_signal_call, folder.descriptor(), signal, nullptr, 0) == 0) return {};
    if (errno == ENOSYS) { // before Linux 5.1
        if (auto same = confirm_same_process(folder, pid, start_ticks); !same) return same;
        if (::kill(pid, signal) == 0) return {};
    }
    return errno == ESRCH ? has_ended(pid) : fail_system(errno, fmt::format("cannot signal PID {}", pid));
}

} // namespace

Result<> signal_process(int pid, std::uint64_t start_ticks, int signal, const ConfirmTarget& confirm) {
    if (pid <= 1 || pid == ::getpid()) return fail("PID {} is never signalled", pid);
    const os::Folder machine = os::Folder::machine();
    const auto folder = machine.open_for_listing(fmt::format("proc/{}", pid));
    if (!folder)
        return folder.error() == ENOENT ? has_ended(pid)
                                        : fail_system(folder.error(), fmt::format("cannot open /proc/{}", pid));
    if (!proc_is_ours(machine, *folder)) return fail("/proc is not that of our PID namespace");
    const Result<> sure = confirm(*folder);
    // Last, so that a process that ended meanwhile is reported as that.
    if (auto same = confirm_same_process(*folder, pid, start_ticks); !same) return same;
    return sure ? send_through(*folder, pid, start_ticks, signal) : sure;
}

Result<> signal_gpu_process(const os::Folder& root, const Snapshot& snapshot, const Process& process, int signal) {
    if (!root.is_machine() || snapshot.simulated) return fail("nothing is signalled under --root or demo");
    if (process.alive == false) return has_ended(process.pid.value_or(0));
    if (!process.local_pid) return fail("its PID belongs to another namespace; run gpuward on the host");
    if (!process.start_ticks) return fail("it is not sure which process PID {} is", *process.local_pid);
    return signal_process(*process.local_pid, *process.start_ticks, signal, [&](const os::Folder& folder) {
        return confirm_holds_gpu(root, folder, snapshot, process).and_then([&] {
            return confirm_same_owner(folder, process);
        });
    });
}

} // namespace gpuward::reap

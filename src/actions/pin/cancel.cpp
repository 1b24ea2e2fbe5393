#include "actions/pin/cancel.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "actions/reap/signal.hpp"
#include "os/back_off.hpp"

namespace gpuward::pin {

Result<> cancel_waiter(int pid, LeaseClient& leases) {
    constexpr Seconds time_to_leave{3};
    // Read before the queue, so that a later process with this PID cannot be taken for the waiter.
    const auto facts = leases.processes().stat(pid);
    const std::vector<Waiter> waiters = leases.look({}, sources::whole_queue).waiters;
    const auto waiter = std::ranges::find_if(waiters, [&](const Waiter& each) { return leases.pid_of(each) == pid; });
    if (!facts || waiter == waiters.end())
        return Failure(
            Error{fmt::format("PID {} is not waiting for a GPU; `gpuward queue` lists those that are", pid), ESRCH});
    const RunOwner owner = leases.describe(*waiter);
    if (::geteuid() != 0 && owner.uid != ::getuid())
        return fail("PID {} is {}'s, and only they or root can cancel it", pid, owner.user.value_or("another user"));

    const auto is_waiting = [&] {
        return leases.board()->has(sources::MarkKind::queued, sources::MarkRange::only(waiter->ticket.mark()));
    };
    // A waiter becomes its command under the same PID.
    const auto confirm = [&](const os::Folder&) {
        return is_waiting() ? Result<>() : fail("PID {} is no longer waiting, and was left alone", pid);
    };
    const int signal = waiter->note.in_library ? SIGINT : SIGTERM;
    if (auto sent = reap::signal_process(pid, facts->start_ticks, signal, confirm); !sent) return sent;
    if (leases.processes().is_stopped(pid)) (void)reap::signal_process(pid, facts->start_ticks, SIGCONT, confirm);
    for (os::BackOff pauses{Seconds(0.001), Seconds(0.05), deadline_after(time_to_leave)}; is_waiting();) {
        if (!pauses.wait())
            return fail("PID {} is still waiting: it ignores {}", pid, signal == SIGINT ? "SIGINT" : "SIGTERM");
    }
    return {};
}

} // namespace gpuward::pin

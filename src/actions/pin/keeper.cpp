#include "actions/pin/keeper.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "os/back_off.hpp"
#include "os/folder.hpp"
#include "os/interruption.hpp"
#include "os/raw_io.hpp"
#include "os/worker.hpp"
#include "sources/leases/leases.hpp"
#include "sources/processes/proc_view.hpp"

namespace gpuward::pin {
namespace {

/// What a command leaves behind may be a daemon, such as ssh-agent, that will never use the GPU.
constexpr Seconds longest_way_to_the_gpu{600};
constexpr Seconds time_between_looks_at_leftovers{10};

/// Names one process, and never a later one with the same PID.
class ProcessEnd {
public:
    explicit ProcessEnd(int pid) : pidfd_(static_cast<int>(::syscall(pidfd_open_call, pid, 0))) {
        if (pidfd_) return;
        const std::string name = pid == ::getpid() ? "self" : std::to_string(pid);
        folder_ = os::Folder::machine().open("proc/" + name).value_or(os::Folder());
    }

    int descriptor() const { return pidfd_ ? pidfd_.get() : folder_.descriptor(); }

    void wait_until(Deadline deadline) const {
        pollfd ended{pidfd_.get(), POLLIN, 0};
        while (pidfd_ && ::poll(&ended, 1, os::milliseconds_until(deadline)) <= 0 && Clock::now() < deadline) continue;
        for (os::BackOff pauses{.pause = pause_without_pidfd, .deadline = deadline};
             !pidfd_ && is_alive() && pauses.wait();)
            continue;
    }

private:
    static constexpr long pidfd_open_call = 434;
    static constexpr Seconds pause_without_pidfd{0.1}; // before Linux 5.3

    bool is_alive() const { return descriptor() >= 0 && sources::living_state(folder_.read("stat")).has_value(); }

    os::Fd pidfd_;
    os::Folder folder_;
};

std::vector<int> leftovers_of(const sources::RunNote& note, const sources::LiveProcesses& processes) {
    // A process that forks and ends while /proc is being listed hides its child from that one pass.
    std::vector<int> found = processes.tagged(note.tag());
    return found.empty() ? processes.tagged(note.tag()) : found;
}

/// Returns once the work that the command started has ended too, or has had no GPU open for long.
void outlast_leftovers(const sources::LeaseBoard& board, sources::RunNote note) {
    const sources::LiveProcesses processes;
    const Deadline settled = deadline_after(sources::keeper_settling_time);
    Deadline limit = deadline_after(longest_way_to_the_gpu);
    for (std::vector<int> left; !(left = leftovers_of(note, processes)).empty();) {
        if (Clock::now() < settled) {
            ProcessEnd(left.front()).wait_until(settled);
            continue;
        }
        const auto at_work = std::ranges::find_if(left, [&](int pid) { return processes.has_gpu_open(pid); });
        if (at_work != left.end()) limit = deadline_after(longest_way_to_the_gpu);
        const int named = at_work != left.end() ? *at_work : left.front();
        if (Clock::now() >= limit || !sources::change_note_pid(board, note, named)) return;
        ProcessEnd(named).wait_until(deadline_after(time_between_looks_at_leftovers));
    }
}

[[noreturn]] void keep(const sources::LeaseBoard& board, std::span<const std::string> gpu_ids,
                       const sources::RunNote& note, const ProcessEnd& command_end, int ready) {
    ::setsid();
    ::prctl(PR_SET_NAME, "gpuward-lease");
    os::close_all_but({board.descriptor(), command_end.descriptor(), ready});
    if (!sources::put_note(board, note)) ::_exit(1);
    for (const std::string& id : gpu_ids) {
        if (!board.put(sources::MarkKind::kept, sources::lease_mark(id, note))) ::_exit(1);
    }
    if (::chdir("/") != 0 || ::write(ready, "", 1) != 1) ::_exit(1);
    ::close(ready);
    command_end.wait_until(Deadline::max());
    outlast_leftovers(board, note);
    ::_exit(0);
}

} // namespace

Result<> start_keeper(const sources::LeaseBoard& board, std::span<const std::string> gpu_ids,
                      const sources::RunNote& note) {
    const ProcessEnd own_end(::getpid());
    int ends[2];
    if (own_end.descriptor() < 0 || ::pipe2(ends, O_CLOEXEC) != 0) return fail_system(errno, "cannot keep the lease");
    const os::Fd answer(ends[0]);
    os::Fd ready(ends[1]);

    const sigset_t before = os::block_all_signals();
    const int middle = ::fork();
    if (middle == 0) {
        if (::fork() == 0) keep(board, gpu_ids, note, own_end, ready.get());
        ::_exit(0);
    }
    const int fork_error = errno;
    if (middle > 0) ::waitpid(middle, nullptr, 0);
    ::sigprocmask(SIG_SETMASK, &before, nullptr);

    ready = os::Fd();
    char byte = 0;
    if (middle > 0 && ::read(answer.get(), &byte, 1) == 1) return {};
    return fail_system(middle < 0 ? fork_error : EAGAIN, "cannot start the process that keeps the lease");
}

} // namespace gpuward::pin

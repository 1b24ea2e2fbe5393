#include "actions/pin/keeper.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>

#include "os/folder.hpp"
#include "os/interruption.hpp"
#include "os/worker.hpp"
#include "sources/processes/proc_view.hpp"

namespace gpuward::pin {
namespace {

/// Names the process that made it, and never a later one with the same PID.
class OwnEnd {
public:
    OwnEnd() : pidfd_(static_cast<int>(::syscall(pidfd_open_call, ::getpid(), 0))) {
        if (!pidfd_) folder_ = os::Folder::machine().open("proc/self").value_or(os::Folder());
    }

    int descriptor() const { return pidfd_ ? pidfd_.get() : folder_.descriptor(); }

    void wait() const {
        pollfd ended{pidfd_.get(), POLLIN, 0};
        while (pidfd_ && ::poll(&ended, 1, -1) < 0 && errno == EINTR) continue;
        while (!pidfd_ && is_alive()) ::poll(nullptr, 0, poll_interval_ms);
    }

private:
    static constexpr long pidfd_open_call = 434;
    static constexpr int poll_interval_ms = 100; // before Linux 5.3

    bool is_alive() const { return sources::living_state(folder_.read("stat")).has_value(); }

    os::Fd pidfd_;
    os::Folder folder_;
};

[[noreturn]] void keep(const sources::LeaseBoard& board, std::span<const std::string> gpu_ids, std::uint32_t detail,
                       const OwnEnd& command_end, int ready) {
    ::setsid();
    ::prctl(PR_SET_NAME, "gpuward-lease");
    os::close_all_but({board.descriptor(), command_end.descriptor(), ready});
    for (const std::string& id : gpu_ids) {
        if (!board.put(sources::MarkKind::kept, id, detail)) ::_exit(1);
    }
    if (::chdir("/") != 0 || ::write(ready, "", 1) != 1) ::_exit(1);
    ::close(ready);
    command_end.wait();
    ::_exit(0);
}

} // namespace

Result<> start_keeper(const sources::LeaseBoard& board, std::span<const std::string> gpu_ids, std::uint32_t detail) {
    const OwnEnd own_end;
    int ends[2];
    if (own_end.descriptor() < 0 || ::pipe2(ends, O_CLOEXEC) != 0) return fail_system(errno, "cannot keep the lease");
    const os::Fd answer(ends[0]);
    os::Fd ready(ends[1]);

    const sigset_t before = os::block_all_signals();
    const int middle = ::fork();
    if (middle == 0) {
        if (::fork() == 0) keep(board, gpu_ids, detail, own_end, ready.get());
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

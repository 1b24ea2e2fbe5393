#include "os/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "os/fd.hpp"
#include "os/raw_io.hpp"

namespace gpuward::os {
namespace {

struct Pipe {
    Fd reader, writer;
};

Result<Pipe> make_pipe() {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) != 0) return fail_system(errno, "cannot make a pipe");
    return Pipe{Fd(ends[0]), Fd(ends[1])};
}

Result<int> spawn_in_session(const ChildRequest& request, int output, int errors) {
    const std::vector<std::string>& command = request.command;
    std::vector<std::string> variables;
    for (const auto& [name, value] : request.environment.value_or(own_environment()))
        variables.push_back(name + '=' + value);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (request.input >= 0) posix_spawn_file_actions_adddup2(&actions, request.input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
    if (request.input < 0) posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    int pid = 0;
    const int error = ::posix_spawn(&pid, command[0].c_str(), &actions, &attributes, pointers_to(command).data(),
                                    pointers_to(variables).data());
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (error != 0) return fail_system(error, "cannot run " + command[0]);
    return pid;
}

/// A child is not reaped until the very end, so that its PID, and its group's, stays ours to signal.
class RunningChild {
public:
    RunningChild(const ChildRequest& request, int pid, Fd output, Fd errors)
        : request_(request), pid_(pid), pipes_{std::move(output), std::move(errors)} {}

    ChildOutcome supervise() {
        using End = ChildOutcome::End;
        const auto cancelled = [&] { return request_.cancel != nullptr && request_.cancel->load(); };
        while (!has_ended() && !cancelled() && !overflowed_ && Clock::now() < request_.deadline)
            gather(request_.deadline);
        const bool ended_itself = has_ended();
        outcome_.end = cancelled() ? End::cancelled : End::timed_out;
        if (!ended_itself && request_.grace > Seconds(0)) signal_and_wait(SIGTERM, request_.grace);
        signal_and_wait(SIGKILL, Seconds(0.1));
        while (!overflowed_ && gather(Clock::now())) {
        }
        if (ended_itself) outcome_.end = ending_.si_code == CLD_EXITED ? End::exited : End::signalled;
        if (overflowed_) outcome_.end = End::too_much_output;
        outcome_.code = lost_ ? -1 : ending_.si_status;
        if (!has_ended()) outcome_.stuck_pid = pid_;
        if (!lost_) ::waitpid(pid_, nullptr, WNOHANG);
        return std::move(outcome_);
    }

private:
    bool has_ended() {
        if (ending_.si_pid == 0 && !lost_) lost_ = ::waitid(P_PID, pid_, &ending_, WEXITED | WNOHANG | WNOWAIT) != 0;
        return lost_ || ending_.si_pid != 0;
    }

    void signal_and_wait(int signal, Seconds patience) {
        if (!lost_) ::kill(-pid_, signal);
        const Deadline deadline = deadline_after(patience);
        while (!has_ended() && Clock::now() < deadline) gather(deadline);
    }

    /// Waits briefly for output, and says whether there was any.
    bool gather(Deadline deadline) {
        std::array<pollfd, 2> waiting{{{pipes_[0].get(), POLLIN, 0}, {pipes_[1].get(), POLLIN, 0}}};
        // A child that has closed both pipes is usually about to exit.
        const int pause_ms = pipes_[0] || pipes_[1] ? 20 : std::min(++quiet_polls_, 20);
        if (::poll(waiting.data(), waiting.size(), std::min(milliseconds_until(deadline), pause_ms)) <= 0) return false;
        if (waiting[0].revents != 0) drain(pipes_[0], outcome_.output);
        if (waiting[1].revents != 0) drain(pipes_[1], outcome_.errors);
        return true;
    }

    void drain(Fd& pipe, std::string& kept) {
        char buffer[32 * KiB];
        const ssize_t size = ::read(pipe.get(), buffer, sizeof buffer);
        if (size == 0 || (size < 0 && errno != EINTR)) pipe = Fd();
        if (size <= 0) return;
        const std::size_t room = request_.output_limit - outcome_.output.size() - outcome_.errors.size();
        overflowed_ |= static_cast<std::size_t>(size) > room;
        kept.append(buffer, std::min<std::size_t>(size, room));
    }

    const ChildRequest& request_;
    int pid_;
    std::array<Fd, 2> pipes_;
    ChildOutcome outcome_;
    siginfo_t ending_{};
    bool lost_ = false; // a host that ignores SIGCHLD has its children reaped for it
    bool overflowed_ = false;
    int quiet_polls_ = 0;
};

} // namespace

std::vector<char*> pointers_to(std::span<const std::string> words) {
    std::vector<char*> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](auto& word) { return const_cast<char*>(word.c_str()); });
    return pointers;
}

Result<ChildOutcome> run_child(const ChildRequest& request) {
    if (request.command.empty()) return fail("there is no command to run");
    auto output = make_pipe();
    auto errors = make_pipe();
    if (!output || !errors) return pass_on(output ? errors : output);
    const auto pid =
        spawn_in_session(request, output->writer.get(), (request.merge_errors ? output : errors)->writer.get());
    if (!pid) return pass_on(pid);
    output->writer = Fd();
    errors->writer = Fd();
    return RunningChild(request, *pid, std::move(output->reader), std::move(errors->reader)).supervise();
}

std::string describe_end(const ChildOutcome& outcome) {
    return fmt::format("{} {}", outcome.end == ChildOutcome::End::exited ? "exit status" : "signal", outcome.code);
}

} // namespace gpuward::os

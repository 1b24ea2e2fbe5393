#include "actions/audit/command.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>

#include "os/child.hpp"

namespace gpuward::audit {
namespace {

/// Runs in an idle process of our group, where every signal is blocked. A signal that is pending there was sent to the
/// whole group.
std::string is_signal_pending(std::string_view number) {
    return os::HeldSignals{number.front()}.wait_until(deadline_after(Seconds{0.02})) != 0 ? "yes" : "no";
}

} // namespace

AuditedCommand::AuditedCommand() {
    // Where SIGCHLD is ignored, the kernel discards exit statuses.
    struct sigaction usual{};
    usual.sa_handler = SIG_DFL;
    ::sigaction(SIGCHLD, &usual, &first_child_action_);
}

Result<int> AuditedCommand::start(const std::vector<std::string>& command) {
    if (auto group_probe = os::Worker::start(is_signal_pending)) group_probe_.emplace(std::move(*group_probe));
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);

    const std::vector<char*> words = os::pointers_to(command);
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) != 0) return fail("cannot start {}: {}", command.front(), describe_errno(errno));
    const os::Fd exec_error(ends[0]);
    os::Fd exec_error_writer(ends[1]);
    const int pid = ::fork();
    if (pid < 0) return fail("cannot start {}: {}", command.front(), describe_errno(errno));
    if (pid == 0) {
        ::sigaction(SIGCHLD, &first_child_action_, nullptr);
        muted_signals_.release();
        ::execvp(words.front(), words.data());
        const int error = errno;
        ::_exit(::write(exec_error_writer.get(), &error, sizeof error) < 0 ? 126 : 127);
    }

    exec_error_writer = os::Fd();
    int error = 0;
    if (::read(exec_error.get(), &error, sizeof error) == sizeof error) {
        ::waitpid(pid, nullptr, 0);
        return fail_system(error, "cannot run " + command.front());
    }
    pid_ = pid;
    return pid;
}

bool AuditedCommand::wait_until(Deadline deadline) {
    while (!exit_code_) {
        const int signal = signals_.wait_until(deadline);
        if (signal == 0) return false;
        if (signal == SIGCHLD) {
            reap();
        } else if (pid_) {
            pass_on_signal(signal);
        } else {
            struct sigaction action{};
            ::sigaction(signal, nullptr, &action);
            if (action.sa_handler != SIG_IGN) return true; // as under nohup
        }
    }
    return true;
}

void AuditedCommand::reap() {
    int status = 0;
    for (int pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == pid_) exit_code_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
}

/// A signal sent to our whole group, such as Ctrl-C, has reached the command already. A second would cut short
/// whatever it does about the first. Until it is reaped, the PID is surely the command's.
void AuditedCommand::pass_on_signal(int signal) {
    if (group_probe_) {
        const auto reached_group =
            group_probe_->ask(std::string(1, static_cast<char>(signal)), deadline_after(Seconds(5)));
        if (!reached_group) group_probe_.reset();
        if (reached_group == "yes" && ::getpgid(*pid_) == ::getpgrp()) return;
    }
    ::kill(*pid_, signal);
}

} // namespace gpuward::audit

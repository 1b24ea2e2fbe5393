#include "os/supervisor.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstring>

#include "base/text.hpp"
#include "os/files.hpp"
#include "os/folder.hpp"
#include "os/interruption.hpp"

namespace gpuward::os {
namespace {

// mpirun and srun use this time to end their ranks on other hosts.
constexpr Seconds launcher_grace{10};
constexpr Seconds orphan_wait{5};

/// Followed by the output and then the errors; or by the reason that the program did not start.
struct OutcomeHeader {
    std::uint64_t output_size = 0;
    std::uint64_t errors_size = 0;
    int code = 0;
    int stuck_pid = 0;
    std::uint32_t end = 0;
    std::uint32_t started = 0;
};

std::string encode_outcome(const LaunchResult& result) {
    OutcomeHeader header;
    if (result) {
        header = {result->output.size(),
                  result->errors.size(),
                  result->code,
                  result->stuck_pid,
                  static_cast<std::uint32_t>(result->end),
                  1};
    } else {
        header.output_size = result.error().message.size();
    }
    std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
    return result ? bytes.append(result->output).append(result->errors) : bytes.append(result.error().message);
}

LaunchResult decode_outcome(std::string_view bytes) {
    OutcomeHeader header;
    if (bytes.size() >= sizeof header) std::memcpy(&header, bytes.data(), sizeof header);
    if (bytes.size() != sizeof header + header.output_size + header.errors_size) {
        return fail("the process that watched over it was killed");
    }
    bytes.remove_prefix(sizeof header);
    if (header.started == 0) return fail("{}", bytes);
    return ChildOutcome{static_cast<ChildOutcome::End>(header.end), header.code,
                        std::string(bytes.substr(0, header.output_size)), std::string(bytes.substr(header.output_size)),
                        header.stuck_pid};
}

/// True while a child is left.
bool reap_ended_children() {
    int pid = 0;
    while ((pid = ::waitpid(-1, nullptr, WNOHANG)) > 0) {
    }
    return pid == 0;
}

/// A child's PID cannot be reused before we have waited for it, so these signals cannot go astray.
int kill_own_children() {
    int last = 0;
    for (const std::string& name : Folder::machine().list("proc").value_or(std::vector<std::string>{})) {
        const auto pid = static_cast<int>(parse_unsigned(name).value_or(0));
        siginfo_t state{};
        if (pid <= 0 || ::waitid(P_PID, pid, &state, WEXITED | WNOHANG | WNOWAIT) != 0) continue;
        ::kill(pid, SIGKILL);
        last = pid;
    }
    return last;
}

/// Each killed child hands us its own. Returns the PID of one that would not end, or 0.
int end_descendants() {
    const Deadline deadline = deadline_after(orphan_wait);
    while (reap_ended_children()) {
        const int survivor = kill_own_children();
        if (Clock::now() > deadline) return survivor;
        ::usleep(5'000);
    }
    return 0;
}

LaunchResult run_whole_tree(const Launch& launch) {
    ChildRequest request{.command = launch.command,
                         .deadline = deadline_after(launch.time_limit),
                         .environment = launch.environment,
                         .merge_errors = launch.merge_errors,
                         .grace = launcher_grace,
                         .cancel = &interrupted()};
    std::string& program = request.command.front();
    if (!contains(program, "/")) {
        auto found = find_program(program);
        if (!found) return fail("{} is not on PATH", program);
        program = std::move(*found);
    }
    auto outcome = run_child(request);
    const int survivor = end_descendants();
    if (outcome) outcome->stuck_pid = survivor;
    return outcome;
}

[[noreturn]] void supervise(const Launch& launch, int parent, int channel) {
    const InterruptionGuard guard;
    ::setsid(); // a signal to our parent's group must leave us time to clean up
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (::getppid() == parent) static_cast<void>(write_all(channel, encode_outcome(run_whole_tree(launch))));
    ::_exit(0);
}

} // namespace

Result<Supervisor> Supervisor::start(const Launch& launch) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_system(errno, "cannot make a pipe");
    Fd reading(ends[0]);
    const Fd writing(ends[1]);
    // If it stayed ignored, a child's PID would be free for a stranger before we, or the supervisor, had waited for it.
    std::signal(SIGCHLD, SIG_DFL);
    const int parent = ::getpid();
    const int pid = ::fork();
    if (pid < 0) return fail_system(errno, "cannot start a process");
    if (pid == 0) {
        reading = {};
        supervise(launch, parent, writing.get());
    }
    return Supervisor(pid, std::move(reading));
}

std::optional<LaunchResult> Supervisor::receive() {
    std::array<char, 64 * KiB> buffer;
    const ssize_t size = ::read(channel_.get(), buffer.data(), buffer.size());
    if (size > 0) received_.append(buffer.data(), size);
    if (size > 0 || (size < 0 && errno == EINTR)) return std::nullopt;
    channel_ = {};
    while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
    }
    return decode_outcome(received_);
}

void Supervisor::cancel() const {
    if (channel_) ::kill(pid_, SIGTERM);
}

} // namespace gpuward::os

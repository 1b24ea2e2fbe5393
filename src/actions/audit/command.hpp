#pragma once

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "base/units.hpp"
#include "os/interruption.hpp"
#include "os/worker.hpp"

namespace gpuward::audit {

/// The command being audited, and the signals that arrive while it runs. Once this exists, those signals no longer
/// end this program, so that the report is always written.
class AuditedCommand {
public:
    AuditedCommand();

    /// The command gets our terminal, streams, process group and signal settings as we got them.
    /// An error's system_code is that of exec, or 0 where we did not get that far.
    Result<int> start(const std::vector<std::string>& command);

    /// Returns true as soon as the command has ended or, with no command, as soon as a signal tells us to stop.
    bool wait_until(Deadline deadline);
    /// As a shell gives it: 128 and the number for a signal.
    std::optional<int> exit_code() const { return exit_code_; }

private:
    void reap();
    void pass_on_signal(int signal);

    os::HeldSignals muted_signals_{SIGPIPE, SIGXFSZ}; // held first, so its release restores the mask that we were given
    os::HeldSignals signals_{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    struct sigaction first_child_action_{};
    std::optional<os::Worker> group_probe_;
    std::optional<int> pid_;
    std::optional<int> exit_code_;
};

} // namespace gpuward::audit

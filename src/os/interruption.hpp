#pragma once

#include <array>
#include <atomic>
#include <csignal>
#include <initializer_list>

#include "base/units.hpp"
#include "os/fd.hpp"

namespace gpuward::os {

/// While one lives, SIGINT, SIGTERM and SIGHUP set a flag instead of ending the program.
class InterruptionGuard {
public:
    InterruptionGuard();
    InterruptionGuard(const InterruptionGuard&) = delete;
    InterruptionGuard& operator=(const InterruptionGuard&) = delete;
    ~InterruptionGuard();

private:
    std::array<struct sigaction, 3> before_{};
};

std::atomic<bool>& interrupted();

/// On this thread, and returns the mask from before. A crash's own signals stay open, so that it can be reported.
sigset_t block_all_signals();

/// Blocks signals, so that a command takes them between its steps. Threads inherit the mask, so make it before them.
/// They stay blocked when it is destroyed, since one that came late must not change the command's exit code.
class HeldSignals {
public:
    explicit HeldSignals(std::initializer_list<int> signals);

    /// The signal that came by the deadline, or 0. One that is already pending counts even if the deadline has passed.
    int wait_until(Deadline deadline) const;
    /// For poll: it is readable while one is pending.
    Fd open_descriptor() const;
    /// Restores the signal mask that this found. It is safe to call between fork and exec.
    void release() const;

private:
    sigset_t held_{}, mask_before_{};
};

} // namespace gpuward::os

#pragma once

#include <array>
#include <atomic>
#include <csignal>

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

} // namespace gpuward::os

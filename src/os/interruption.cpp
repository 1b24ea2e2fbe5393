#include "os/interruption.hpp"

namespace gpuward::os {
namespace {

constexpr std::array interrupting_signals{SIGINT, SIGTERM, SIGHUP};
constinit std::atomic<bool> interruption_flag{false};

} // namespace

InterruptionGuard::InterruptionGuard() {
    struct sigaction action{};
    action.sa_handler = [](int) { interruption_flag = true; };
    for (std::size_t i = 0; i < interrupting_signals.size(); ++i) {
        ::sigaction(interrupting_signals[i], nullptr, &before_[i]);
        const bool under_nohup = interrupting_signals[i] == SIGHUP && before_[i].sa_handler == SIG_IGN;
        if (!under_nohup) ::sigaction(interrupting_signals[i], &action, nullptr);
    }
}

InterruptionGuard::~InterruptionGuard() {
    for (std::size_t i = 0; i < interrupting_signals.size(); ++i)
        ::sigaction(interrupting_signals[i], &before_[i], nullptr);
}

std::atomic<bool>& interrupted() {
    return interruption_flag;
}

} // namespace gpuward::os

#include "os/interruption.hpp"

#include <sys/signalfd.h>

#include <algorithm>
#include <cerrno>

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

sigset_t block_all_signals() {
    sigset_t every, before;
    sigfillset(&every);
    for (const int crash : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&every, crash);
    ::pthread_sigmask(SIG_BLOCK, &every, &before);
    return before;
}

HeldSignals::HeldSignals(std::initializer_list<int> signals) {
    sigemptyset(&held_);
    for (const int signal : signals) sigaddset(&held_, signal);
    ::pthread_sigmask(SIG_BLOCK, &held_, &mask_before_);
}

int HeldSignals::wait_until(Deadline deadline) const {
    while (true) {
        const auto left = std::max<std::int64_t>(std::chrono::nanoseconds(deadline - Clock::now()).count(), 0);
        const timespec wait{left / 1'000'000'000, left % 1'000'000'000};
        const int signal = ::sigtimedwait(&held_, nullptr, &wait);
        if (signal > 0 || errno != EINTR) return std::max(signal, 0);
    }
}

Fd HeldSignals::open_descriptor() const {
    return Fd(::signalfd(-1, &held_, SFD_CLOEXEC | SFD_NONBLOCK));
}

void HeldSignals::release() const {
    ::pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr);
}

} // namespace gpuward::os

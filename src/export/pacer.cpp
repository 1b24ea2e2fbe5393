#include "export/pacer.hpp"

#include <algorithm>
#include <cerrno>

namespace gpuward::exporter {
namespace {

/// The signal that came before `due`, or 0. One that is already waiting counts even when `due` has passed.
int signal_before(const sigset_t& signals, Deadline due) {
    for (;;) {
        const auto left = std::max(std::chrono::nanoseconds(due - Clock::now()).count(), std::int64_t{0});
        const timespec wait{left / 1'000'000'000, left % 1'000'000'000};
        const int signal = ::sigtimedwait(&signals, nullptr, &wait);
        if (signal > 0) return signal;
        if (errno != EINTR) return 0;
    }
}

} // namespace

Pacer::Pacer() {
    sigemptyset(&signals_);
    for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals_, signal);
    sigset_t blocked = signals_;
    sigaddset(&blocked, SIGPIPE); // a log reader that leaves must not end the monitor
    pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
}

Pacer::Event Pacer::wait(Seconds interval) {
    const auto step = std::max(std::chrono::duration_cast<Clock::duration>(interval), Clock::duration{1});
    const Deadline due = last_beat_ ? *last_beat_ + step : Clock::now();
    if (const int signal = signal_before(signals_, due)) return signal == SIGHUP ? Event::reload : Event::stop;
    const auto overrun = std::max((Clock::now() - due) / step, Clock::rep{0});
    skipped_ += static_cast<std::uint64_t>(overrun);
    last_beat_ = due + overrun * step;
    return Event::due;
}

void Pacer::release_signals() {
    pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
}

} // namespace gpuward::exporter

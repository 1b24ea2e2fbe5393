#pragma once

#include <csignal>
#include <cstdint>

#include "base/units.hpp"

namespace gpuward::exporter {

/// Keeps a steady beat whatever the work between beats takes, and turns signals into events between them.
class Pacer {
public:
    enum class Event : std::uint8_t { due, reload, stop };

    /// Holds back SIGTERM, SIGINT and SIGHUP. Threads inherit that, so make it before them.
    Pacer();

    /// Sleeps until `interval` after the last beat; the first is due at once.
    Event wait(Seconds interval);
    /// Makes the next beat due at once.
    void restart() { last_beat_.reset(); }
    /// Beats left out because the work overran them.
    std::uint64_t skipped() const { return skipped_; }
    /// Lets the signals end the program again.
    void release_signals();

private:
    sigset_t signals_{};
    std::optional<Deadline> last_beat_;
    std::uint64_t skipped_ = 0;
};

} // namespace gpuward::exporter

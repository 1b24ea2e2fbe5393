#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "base/reading.hpp"
#include "kernel/gpu_faults.hpp"

namespace gpuward::checks {

/// A GPU's fault in the kernel's log, with what the lines around it add.
struct KernelEvent : kernel::DriverMessage {
    std::string line;
    std::string origin;
    std::size_t number = 0; // among the drivers' messages, so that no other text can stand between two events
    std::optional<std::uint64_t> sequence;
    std::optional<double> uptime_s;
    bool cured = false;     // by a reset later in the log
    bool confirmed = false; // the driver said so in words, and no later failure takes it back

    kernel::Severity severity() const;
};

/// Turns a log's lines into events. It can be fed more as the log grows.
class KernelEvents {
public:
    /// For a log that could not be read.
    static KernelEvents none(Missing reason, std::string problem);

    void add_lines(std::string_view text);

    const std::deque<KernelEvent>& events() const { return events_; }
    std::optional<std::uint64_t> last_sequence() const { return last_sequence_; }
    /// Whether any line had the form of a log's.
    bool looks_like_a_log() const { return looks_like_a_log_; }

    std::optional<Missing> missing = Missing::unsupported; // why the log could not be read
    std::string problem;                                   // the same, for people
    bool saved = false;                                    // from a file, and so perhaps of another boot or node

private:
    void add_record(const kernel::LogRecord& record);
    void add_event(KernelEvent event);

    std::deque<KernelEvent> events_;
    std::optional<std::uint64_t> last_sequence_;
    std::size_t message_count_ = 0;
    bool looks_like_a_log_ = false;
};

} // namespace gpuward::checks

#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "base/reading.hpp"
#include "kernel/gpu_faults.hpp"

namespace gpuward::health {

/// A GPU's fault in the kernel's log, with what the lines around it add.
struct KernelEvent : kernel::DriverMessage {
    std::string line;
    std::size_t line_number = 0;
    std::optional<std::uint64_t> sequence;
    std::optional<double> uptime_s;
};

/// Turns a log's lines into events. It can be fed more as the log grows.
class KernelEvents {
public:
    /// For a log that could not be read.
    static KernelEvents none(Missing reason, std::string problem);

    void add_lines(std::string_view text);

    const std::deque<KernelEvent>& events() const { return events_; }
    std::optional<std::uint64_t> last_sequence() const { return last_sequence_; }
    /// Whether any line had the form of a kernel's record.
    bool looks_like_a_log() const { return looks_like_a_log_; }

    std::optional<Missing> missing = Missing::unsupported; // why the log could not be read
    std::string problem;                                   // the same, for people
    bool saved = false;                                    // from a file, and so perhaps of another boot or node

private:
    void add_line(std::string_view line);
    void add_event(KernelEvent event);
    bool is_recent(const KernelEvent& earlier, const KernelEvent& now, std::size_t lines) const;

    std::deque<KernelEvent> events_;
    std::optional<std::uint64_t> last_sequence_;
    std::size_t line_count_ = 0;
    bool looks_like_a_log_ = false;
};

} // namespace gpuward::health

#pragma once

#include "model/kernel_log.hpp"
#include "sources/kernel_log/oom_tracker.hpp"

namespace gpuward::sources {

/// Turns a log's lines into events. It can be fed more as the log grows.
class KernelEventBuilder {
public:
    void add_lines(std::string_view text);

    const KernelLog& log() const { return log_; }
    /// Whether any line had the form of a log's.
    bool looks_like_a_log() const { return looks_like_a_log_; }

private:
    void add_record(const kernel::LogRecord& record);
    void add_event(KernelEvent event);

    KernelLog log_;
    OomTracker oom_tracker_;
    std::size_t message_count_ = 0;
    bool looks_like_a_log_ = false;
};

} // namespace gpuward::sources

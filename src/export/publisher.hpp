#pragma once

#include <memory>
#include <span>
#include <vector>

#include "config/settings.hpp"
#include "export/monitor_status.hpp"
#include "export/otlp/settings.hpp"
#include "model/stretch.hpp"
#include "timeline/sample.hpp"

namespace gpuward::exporter {

/// Formats samples and records for each configured sink. Only `finish` waits for any of them.
class Publisher {
public:
    /// Opens the sinks that the settings name. One that is already open keeps its queue, even if it moves. On failure
    /// nothing changes.
    Result<> configure(const config::MonitorSettings& settings, const Environment& environment);

    /// `sample` is null where none could be taken.
    void publish_sample(const timeline::Sample* sample, const MonitorStatus& status);
    void publish_records(std::span<const EventRecord> records, const std::string& host);
    /// The names of the sinks that take job records.
    std::vector<std::string> job_sinks() const;
    /// As one message.
    void publish_jobs(const std::string& sink, std::span<const Stretch> stretches, const std::string& host,
                      Tracking tracking);
    /// Sends all of a report's results to every sink.
    void publish_report(const checks::Report& report);

    std::vector<SinkCounts> counts() const;
    /// True where there were sinks and the reader of each has gone, as after `| head`.
    bool all_closed() const;
    /// Delivers what it can by the deadline. False if anything was lost.
    bool finish(Deadline deadline);

private:
    enum class SinkFormat : std::uint8_t { json_lines, textfile, otlp_metrics, otlp_logs };
    struct OpenSink {
        SinkFormat format;
        std::string name;
        std::string target;  // a path or a URL
        std::string options; // a reload that changes these, or the target, opens the destination anew
        std::shared_ptr<Outbox> outbox{};
    };
    struct ClosingSink {
        std::shared_ptr<Outbox> outbox;
        Deadline deadline;
    };

    static Result<std::unique_ptr<Destination>> open(const OpenSink& sink, const config::MonitorSettings& settings,
                                                     const OtlpSettings& otlp);
    static std::vector<OpenSink> wanted_sinks(const config::MonitorSettings& settings, const OtlpSettings& otlp);
    bool has(SinkFormat format) const;
    bool wants_line(std::string_view type) const;
    void post(SinkFormat format, std::string message, Priority priority = Priority::routine);
    void push_metrics(std::span<const Metric> metrics, const Snapshot& snapshot);
    std::string encode_records(std::span<const EventRecord> records, const std::string& host) const;

    config::MonitorSettings settings_;
    OtlpSettings otlp_;
    std::vector<OpenSink> sinks_;
    std::vector<ClosingSink> closing_; // still emptying their queues after a reload
    std::optional<WallTime> first_push_;
    Clock::time_point next_push_{};
};

/// Whether the settings name any sink.
bool names_a_sink(const config::MonitorSettings& settings);

} // namespace gpuward::exporter

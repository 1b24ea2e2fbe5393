#pragma once

#include <memory>
#include <span>
#include <vector>

#include "config/monitor_settings.hpp"
#include "export/monitor_status.hpp"
#include "export/otlp/settings.hpp"
#include "timeline/sample.hpp"

namespace gpuward::exporter {

/// Gives each sink what it takes, in its format. Only `finish` waits for any of them.
class Publisher {
public:
    /// Opens the sinks that the settings name. One that is already open keeps its queue. On failure nothing changes.
    Result<> configure(const config::MonitorSettings& settings, const Environment& environment);

    /// `sample` is null where none could be taken.
    void publish_sample(const timeline::Sample* sample, const MonitorStatus& status);
    void publish_records(std::span<const LogRecord> records, const std::string& host);
    /// Every result, to every sink.
    void publish_report(const checks::Report& report);

    std::vector<SinkCounts> counts() const;
    /// True where there were sinks and the reader of each has gone, as after `| head`.
    bool all_closed() const;
    /// Delivers what it can by the deadline. False if anything was lost.
    bool finish(Deadline deadline);

private:
    enum class Format : std::uint8_t { json_lines, textfile, otlp_metrics, otlp_logs };
    struct Sink {
        Format format;
        std::string name;
        std::string target;  // a path or a URL
        std::string options; // what else would make it another sink
        std::shared_ptr<Outbox> outbox{};
    };
    struct Retired {
        std::shared_ptr<Outbox> outbox;
        Deadline deadline;
    };

    Result<std::shared_ptr<Outbox>> open(const Sink& sink, const config::MonitorSettings& settings,
                                         const OtlpSettings& otlp) const;
    static std::vector<Sink> wanted_sinks(const config::MonitorSettings& settings, const OtlpSettings& otlp);
    bool has(Format format) const;
    bool wants_line(std::string_view type) const;
    void post(Format format, std::string message, Worth worth = Worth::routine);
    void push_metrics(std::span<const Metric> metrics, const Snapshot& snapshot);
    void push_logs(std::span<const LogRecord> records, const std::string& host);

    config::MonitorSettings settings_;
    OtlpSettings otlp_;
    std::vector<Sink> sinks_;
    std::vector<Retired> retired_; // still emptying their queues after a reload
    std::optional<WallTime> first_push_;
    Clock::time_point next_push_{};
};

/// Whether the settings name any sink.
bool names_a_sink(const config::MonitorSettings& settings);

} // namespace gpuward::exporter

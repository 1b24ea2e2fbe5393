#include "export/publisher.hpp"

#include <algorithm>

#include "export/event_records.hpp"
#include "export/json_lines.hpp"
#include "export/otlp/collector.hpp"
#include "export/otlp/encoding.hpp"
#include "export/otlp/gpu_metrics.hpp"
#include "export/prometheus/metrics.hpp"
#include "export/sinks/files.hpp"
#include "version.hpp"

namespace gpuward::exporter {
namespace {

constexpr Seconds time_to_retire{5};

bool wants_otlp(const config::MonitorSettings& settings) {
    return settings.otlp || !settings.otlp_endpoint.empty();
}

OtlpSource source_of(const OtlpSettings& settings, const std::string& host) {
    OtlpSource source{{{"service.name", std::string("gpuward")},
                       {"service.version", std::string(version)},
                       {"service.instance.id", host},
                       {"host.name", host}},
                      "gpuward",
                      version};
    for (const Attribute& attribute : settings.resource) set_attribute(source.resource, attribute);
    return source;
}

} // namespace

bool names_a_sink(const config::MonitorSettings& settings) {
    return !settings.jsonl.empty() || !settings.textfile.empty() || wants_otlp(settings);
}

std::vector<Publisher::Sink> Publisher::wanted_sinks(const config::MonitorSettings& settings,
                                                     const OtlpSettings& otlp) {
    const std::string queue = fmt::format("{} {}", settings.queue_size, settings.longest_retry.count());
    std::vector<Sink> sinks;
    for (const std::string& path : settings.jsonl) {
        const std::string name = path == "-" ? "stdout" : "jsonl:" + path;
        if (std::ranges::count(sinks, name, &Sink::name) > 0) continue;
        sinks.push_back({Format::json_lines, name, path,
                         fmt::format("{} {} {}", queue, settings.rotate_size, settings.rotate_keep)});
    }
    if (!settings.textfile.empty()) sinks.push_back({Format::textfile, "textfile", settings.textfile, ""});
    if (otlp.metrics) sinks.push_back({Format::otlp_metrics, "otlp-metrics", otlp.metrics->url, queue});
    if (otlp.logs) sinks.push_back({Format::otlp_logs, "otlp-logs", otlp.logs->url, queue});
    return sinks;
}

Result<std::shared_ptr<Outbox>> Publisher::open(const Sink& sink, const config::MonitorSettings& settings,
                                                const OtlpSettings& otlp) const {
    for (const Sink& existing : sinks_) {
        if (existing.format == sink.format && existing.target == sink.target && existing.options == sink.options)
            return existing.outbox;
    }
    auto destination = [&] {
        switch (sink.format) {
        case Format::textfile: return open_replaced_file(sink.target);
        case Format::otlp_metrics: return open_otlp_collector(*otlp.metrics);
        case Format::otlp_logs: return open_otlp_collector(*otlp.logs);
        case Format::json_lines: break;
        }
        return open_line_file(sink.target, {settings.rotate_size, static_cast<int>(settings.rotate_keep)});
    }();
    if (!destination) return pass_on(destination);
    const OutboxLimits limits{settings.queue_size, settings.longest_retry, sink.format == Format::textfile};
    return std::make_shared<Outbox>(sink.name, std::move(*destination), limits);
}

Result<> Publisher::configure(const config::MonitorSettings& settings, const Environment& environment) {
    if (settings.rotate_keep > 1000) return fail_usage("at most 1000 rotated files can be kept");
    if (settings.longest_retry < Seconds{0.01}) return fail_usage("monitor.longest_retry must be at least 10ms");
    auto otlp = wants_otlp(settings) ? read_otlp_settings(environment, settings.otlp_endpoint) : OtlpSettings{};
    if (!otlp) return pass_on(otlp);
    std::vector<Sink> sinks = wanted_sinks(settings, *otlp);
    for (Sink& sink : sinks) {
        auto outbox = open(sink, settings, *otlp);
        if (!outbox) return pass_on(outbox);
        sink.outbox = std::move(*outbox);
    }
    for (const Sink& old : sinks_) {
        if (std::ranges::count(sinks, old.outbox, &Sink::outbox) > 0) continue;
        retired_.push_back({old.outbox, deadline_after(time_to_retire)});
        old.outbox->close(retired_.back().deadline);
    }
    sinks_ = std::move(sinks);
    settings_ = settings;
    otlp_ = std::move(*otlp);
    return {};
}

void Publisher::publish_sample(const timeline::Sample* sample, const MonitorStatus& status) {
    std::erase_if(retired_, [](const Retired& old) { return old.deadline < Clock::now(); });
    if (has(Format::textfile)) post(Format::textfile, metrics_text(sample, status, settings_, Medium::file));
    if (sample == nullptr) return;
    if (wants_line("sample")) post(Format::json_lines, sample_line(*sample));
    if (has(Format::otlp_metrics) && sample->taken >= next_push_) {
        push_metrics(otlp_metrics(*sample, status), sample->snapshot());
        // Less half a sample, so that one that comes a moment early is not passed over.
        next_push_ = sample->taken +
                     std::chrono::duration_cast<Clock::duration>(
                         otlp_.export_interval.count() > 0 ? otlp_.export_interval - status.interval / 2 : Seconds{0});
    }
}

void Publisher::publish_records(std::span<const LogRecord> records, const std::string& host) {
    for (const LogRecord& record : records) {
        if (wants_line(record.event)) post(Format::json_lines, record_line(record, host), Worth::precious);
    }
    if (has(Format::otlp_logs) && !records.empty()) push_logs(records, host);
}

void Publisher::publish_report(const checks::Report& report) {
    publish_records(check_records(report), report.snapshot.host);
    if (has(Format::textfile)) post(Format::textfile, check_metrics_text(report));
    if (has(Format::otlp_metrics)) push_metrics(std::vector{otlp_check_metric(report.findings)}, report.snapshot);
}

void Publisher::push_metrics(std::span<const Metric> metrics, const Snapshot& snapshot) {
    if (!first_push_) first_push_ = snapshot.time;
    post(Format::otlp_metrics, encode_metrics(source_of(otlp_, snapshot.host), metrics, *first_push_, snapshot.time));
}

void Publisher::push_logs(std::span<const LogRecord> records, const std::string& host) {
    std::vector<LogRecord> named(records.begin(), records.end());
    for (LogRecord& record : named) {
        record.attributes.push_back({"type", record.event}); // older collectors drop the event's name
        record.event.insert(0, "gpuward.");
    }
    post(Format::otlp_logs, encode_logs(source_of(otlp_, host), named));
}

bool Publisher::has(Format format) const {
    return std::ranges::count(sinks_, format, &Sink::format) > 0;
}

bool Publisher::wants_line(std::string_view type) const {
    return has(Format::json_lines) && std::ranges::count(settings_.records, type) > 0;
}

void Publisher::post(Format format, std::string message, Worth worth) {
    auto left = std::ranges::count(sinks_, format, &Sink::format);
    for (const Sink& sink : sinks_) {
        if (sink.format == format) sink.outbox->post(--left == 0 ? std::exchange(message, {}) : message, worth);
    }
}

std::vector<SinkCounts> Publisher::counts() const {
    std::vector<SinkCounts> counts;
    counts.reserve(sinks_.size());
    for (const Sink& sink : sinks_) counts.push_back(sink.outbox->counts());
    return counts;
}

bool Publisher::all_closed() const {
    return !sinks_.empty() && std::ranges::all_of(counts(), &SinkCounts::closed);
}

bool Publisher::finish(Deadline deadline) {
    for (const Sink& sink : sinks_) sink.outbox->close(deadline);
    bool complete = true;
    for (const Retired& old : retired_) complete = old.outbox->finish() && complete;
    for (const Sink& sink : sinks_) complete = sink.outbox->finish() && complete;
    return complete;
}

} // namespace gpuward::exporter

#include "export/publisher.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "base/text.hpp"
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

std::vector<Publisher::OpenSink> Publisher::wanted_sinks(const config::MonitorSettings& settings,
                                                         const OtlpSettings& otlp) {
    std::vector<OpenSink> sinks;
    for (const std::string& path : settings.jsonl) {
        const std::string name = path == "-" ? "stdout" : "jsonl:" + path;
        if (std::ranges::count(sinks, name, &OpenSink::name) > 0) continue;
        sinks.push_back({SinkFormat::json_lines, name, path,
                         path == "-" ? "" : fmt::format("{} {}", settings.rotate_size, settings.rotate_keep)});
    }
    if (!settings.textfile.empty()) sinks.push_back({SinkFormat::textfile, "textfile", settings.textfile, ""});
    if (otlp.metrics) sinks.push_back({SinkFormat::otlp_metrics, "otlp-metrics", otlp.metrics->url, ""});
    if (otlp.logs) sinks.push_back({SinkFormat::otlp_logs, "otlp-logs", otlp.logs->url, ""});
    return sinks;
}

Result<std::unique_ptr<Destination>> Publisher::open(const OpenSink& sink, const config::MonitorSettings& settings,
                                                     const OtlpSettings& otlp) {
    switch (sink.format) {
    case SinkFormat::textfile: return open_replaced_file(sink.target);
    case SinkFormat::otlp_metrics: return open_otlp_collector(*otlp.metrics);
    case SinkFormat::otlp_logs: return open_otlp_collector(*otlp.logs);
    case SinkFormat::json_lines: break;
    }
    return open_line_file(sink.target, {settings.rotate_size, static_cast<int>(settings.rotate_keep)});
}

Result<> Publisher::configure(const config::MonitorSettings& settings, const Environment& environment) {
    if (settings.rotate_keep > 1000) return fail_usage("at most 1000 rotated files can be kept");
    if (settings.longest_retry < Seconds{0.01}) return fail_usage("monitor.longest_retry must be at least 10ms");
    auto otlp = wants_otlp(settings) ? read_otlp_settings(environment, settings.otlp_endpoint) : OtlpSettings{};
    if (!otlp) return pass_on(otlp);
    std::vector<OpenSink> sinks = wanted_sinks(settings, *otlp);
    std::vector<std::unique_ptr<Destination>> destinations; // null where the one that is open stays
    for (OpenSink& sink : sinks) {
        const auto old = std::ranges::find(sinks_, sink.name, &OpenSink::name);
        if (old != sinks_.end()) sink.outbox = old->outbox;
        const bool stays = sink.outbox && old->target == sink.target && old->options == sink.options;
        auto destination = stays ? nullptr : open(sink, settings, *otlp);
        if (!destination) return pass_on(destination);
        destinations.push_back(std::move(*destination));
    }
    for (std::size_t at = 0; at < sinks.size(); ++at) {
        OpenSink& sink = sinks[at];
        const OutboxLimits limits{settings.queue_size, settings.longest_retry, sink.format == SinkFormat::textfile};
        if (sink.outbox) {
            sink.outbox->reconfigure(std::move(destinations[at]), limits);
        } else {
            sink.outbox = std::make_shared<Outbox>(sink.name, std::move(destinations[at]), limits);
        }
    }
    for (const OpenSink& old : sinks_) {
        if (std::ranges::count(sinks, old.outbox, &OpenSink::outbox) > 0) continue;
        closing_.push_back({old.outbox, deadline_after(time_to_retire)});
        old.outbox->close(closing_.back().deadline);
    }
    sinks_ = std::move(sinks);
    settings_ = settings;
    otlp_ = std::move(*otlp);
    return {};
}

void Publisher::publish_sample(const timeline::Sample* sample, const MonitorStatus& status) {
    std::erase_if(closing_, [](const ClosingSink& old) { return old.deadline < Clock::now(); });
    if (has(SinkFormat::textfile)) post(SinkFormat::textfile, metrics_text(sample, status, settings_, Medium::file));
    if (sample == nullptr) return;
    if (wants_line("sample")) post(SinkFormat::json_lines, sample_line(*sample));
    if (has(SinkFormat::otlp_metrics) && sample->taken >= next_push_) {
        push_metrics(otlp_metrics(*sample, status), sample->snapshot());
        // Half an interval is taken off, so that a sample that comes a moment early is still pushed.
        next_push_ = sample->taken +
                     std::chrono::duration_cast<Clock::duration>(
                         otlp_.export_interval.count() > 0 ? otlp_.export_interval - status.interval / 2 : Seconds{0});
    }
}

void Publisher::publish_records(std::span<const EventRecord> records, const std::string& host) {
    for (const EventRecord& record : records) {
        if (wants_line(record.event)) post(SinkFormat::json_lines, record_line(record, host), Priority::important);
    }
    if (has(SinkFormat::otlp_logs) && !records.empty()) post(SinkFormat::otlp_logs, encode_records(records, host));
}

std::vector<std::string> Publisher::job_sinks() const {
    std::vector<std::string> names;
    for (const OpenSink& sink : sinks_) {
        if (sink.format == SinkFormat::otlp_logs || (sink.format == SinkFormat::json_lines && wants_line("job")))
            names.push_back(sink.name);
    }
    return names;
}

void Publisher::publish_jobs(const std::string& sink, std::span<const Stretch> stretches, const std::string& host,
                             Tracking tracking) {
    const auto found = std::ranges::find(sinks_, sink, &OpenSink::name);
    if (found == sinks_.end()) return tracking.done(false);
    const auto records = mapped(stretches, [&](const Stretch& stretch) { return job_record(stretch, host); });
    const auto line_of = [&](const EventRecord& record) { return record_line(record, host); };
    std::string message =
        found->format == SinkFormat::otlp_logs ? encode_records(records, host) : join(mapped(records, line_of), "");
    found->outbox->post(std::move(message), Priority::important, std::move(tracking));
}

void Publisher::publish_report(const checks::Report& report) {
    publish_records(check_records(report), report.snapshot.host);
    if (has(SinkFormat::textfile)) post(SinkFormat::textfile, check_metrics_text(report));
    if (has(SinkFormat::otlp_metrics)) push_metrics(std::vector{otlp_check_metric(report.findings)}, report.snapshot);
}

void Publisher::push_metrics(std::span<const Metric> metrics, const Snapshot& snapshot) {
    if (!first_push_) first_push_ = snapshot.time;
    post(SinkFormat::otlp_metrics,
         encode_metrics(source_of(otlp_, snapshot.host), metrics, *first_push_, snapshot.time));
}

std::string Publisher::encode_records(std::span<const EventRecord> records, const std::string& host) const {
    std::vector<EventRecord> named(records.begin(), records.end());
    for (EventRecord& record : named) {
        record.attributes.push_back({"type", record.event}); // older collectors drop the event's name
        record.event.insert(0, "gpuward.");
    }
    return encode_logs(source_of(otlp_, host), named);
}

bool Publisher::has(SinkFormat format) const {
    return std::ranges::count(sinks_, format, &OpenSink::format) > 0;
}

bool Publisher::wants_line(std::string_view type) const {
    return has(SinkFormat::json_lines) && std::ranges::count(settings_.records, type) > 0;
}

void Publisher::post(SinkFormat format, std::string message, Priority priority) {
    auto left = std::ranges::count(sinks_, format, &OpenSink::format);
    for (const OpenSink& sink : sinks_) {
        if (sink.format == format) sink.outbox->post(--left == 0 ? std::exchange(message, {}) : message, priority);
    }
}

std::vector<SinkCounts> Publisher::counts() const {
    return mapped(sinks_, [](const OpenSink& sink) { return sink.outbox->counts(); });
}

bool Publisher::all_closed() const {
    return !sinks_.empty() && std::ranges::all_of(counts(), &SinkCounts::closed);
}

bool Publisher::finish(Deadline deadline) {
    for (const OpenSink& sink : sinks_) sink.outbox->close(deadline);
    bool complete = true;
    for (const ClosingSink& old : closing_) complete = old.outbox->finish() && complete;
    for (const OpenSink& sink : sinks_) complete = sink.outbox->finish() && complete;
    return complete;
}

} // namespace gpuward::exporter

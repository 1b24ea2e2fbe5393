#include <algorithm>

#include "base/text.hpp"
#include "compat/gcm/sink.hpp"
#include "export/otlp/collector.hpp"
#include "export/otlp/encoding.hpp"
#include "export/sinks/outbox.hpp"

namespace gpuward::gcm {
namespace {

exporter::Attributes resource_from(const SinkOptions& options, std::string_view prefix) {
    exporter::Attributes resource;
    for (const auto& [key, value] : options) {
        if (key.starts_with(prefix)) resource.push_back({key.substr(prefix.size()), value});
    }
    if (!resource.empty()) exporter::set_attribute(resource, {"service.name", std::string("gcm")});
    return resource;
}

/// A gauge for each numeric field, whose points the GPU's index tells apart.
std::vector<exporter::Metric> gauges_of(std::span<const Record> records) {
    std::vector<exporter::Metric> gauges;
    for (const Record& record : records) {
        const auto index = std::ranges::find(record, "gpu_index", &exporter::Attribute::key);
        const exporter::Attributes attributes(index, index == record.end() ? index : index + 1);
        for (const auto& [key, value] : record) {
            if (key == "gpu_index" || key == "time") continue;
            auto gauge = std::ranges::find(gauges, key, &exporter::Metric::name);
            if (gauge == gauges.end()) gauge = gauges.insert(gauge, {key});
            if (const auto* whole = std::get_if<std::int64_t>(&value)) gauge->points.push_back({attributes, *whole});
            if (const auto* number = std::get_if<double>(&value)) gauge->points.push_back({attributes, *number});
        }
    }
    return gauges;
}

class OtelSink final : public Sink {
public:
    OtelSink(const SinkOptions& options, Seconds timeout, std::unique_ptr<exporter::Destination> logs,
             std::unique_ptr<exporter::Destination> metrics)
        : log_source_{resource_from(options, "log_resource_attributes."), "gcm"},
          metric_source_{resource_from(options, "metric_resource_attributes."), "gcm-meter"},
          timeout_(timeout),
          logs_("otel logs", std::move(logs)),
          metrics_("otel metrics", std::move(metrics)) {}

    void write(RecordType type, std::span<const Record> records, WallTime time) override {
        if (type == RecordType::metric) {
            metrics_.post(exporter::encode_metrics(metric_source_, gauges_of(records), time, time));
            return;
        }
        std::vector<exporter::EventRecord> entries;
        for (const Record& record : records) {
            entries.push_back({.time = time, .attributes = record});
            exporter::set_attribute(entries.back().attributes,
                                    {"time", std::int64_t{std::chrono::system_clock::to_time_t(time)}});
        }
        logs_.post(exporter::encode_logs(log_source_, entries));
    }

    bool finish() override {
        const Deadline deadline = deadline_after(timeout_);
        logs_.close(deadline);
        metrics_.close(deadline);
        const bool logs_arrived = logs_.finish();
        return metrics_.finish() && logs_arrived;
    }

private:
    exporter::OtlpSource log_source_, metric_source_;
    Seconds timeout_;
    exporter::Outbox logs_, metrics_;
};

} // namespace

Result<std::unique_ptr<Sink>> open_otel_sink(const SinkOptions& options) {
    Environment environment = own_environment();
    const auto setting = [&](const char* option, const char* variable) {
        std::string value = options.contains(option) ? options.at(option) : environment[variable];
        environment.erase(variable);
        return value;
    };
    const std::string endpoint = setting("otel_endpoint", "OTEL_EXPORTER_OTLP_ENDPOINT");
    if (endpoint.empty()) return fail_usage("the otel sink needs -o otel_endpoint=URL or OTEL_EXPORTER_OTLP_ENDPOINT");
    // GCM reads this variable as seconds, where OpenTelemetry has milliseconds.
    const std::string seconds = setting("otel_timeout", "OTEL_EXPORTER_OTLP_TIMEOUT");
    const Seconds timeout(seconds.empty() ? 10 : parse_decimal(seconds).value_or(0));
    if (timeout <= Seconds(0) || timeout > Seconds(86400))
        return fail_usage("otel_timeout: '{}' is not a number of seconds", seconds);

    for (const char* variable : {"OTEL_SDK_DISABLED", "OTEL_METRICS_EXPORTER", "OTEL_LOGS_EXPORTER"})
        environment.erase(variable);
    auto settings = exporter::read_otlp_settings(environment, endpoint);
    if (!settings) return pass_on(settings);
    settings->logs->timeout = settings->metrics->timeout = timeout;
    auto logs = exporter::open_otlp_collector(*settings->logs);
    auto metrics = exporter::open_otlp_collector(*settings->metrics);
    if (!logs || !metrics) return pass_on(logs ? metrics : logs);
    return std::make_unique<OtelSink>(options, timeout, std::move(*logs), std::move(*metrics));
}

} // namespace gpuward::gcm

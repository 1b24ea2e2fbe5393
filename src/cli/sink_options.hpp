#pragma once

#include "args/arguments.hpp"
#include "checks/report.hpp"
#include "config/settings.hpp"

// The options that `monitor` and `check` share.
namespace gpuward::cli {

constexpr args::Option jsonl_option{"jsonl", 0, "FILE", "append JSON Lines to FILE, or - for standard output"};
constexpr args::Option textfile_option{"textfile", 0, "FILE", "replace FILE with metrics, for node_exporter"};
constexpr args::Option otlp_option{"otlp", 0, "", "push metrics and logs over OTLP, as the OTEL_* variables say"};
constexpr args::Option otlp_endpoint_option{"otlp-endpoint", 0, "URL", "push them to this collector"};

/// Each of these options that is given replaces the file's setting.
Result<> apply_sink_options(config::MonitorSettings& settings, const args::Arguments& arguments);

/// To the sinks that the options name, if any. A sink that fails is told of, and changes no verdict.
void send_report(const checks::Report& report, const config::Settings& settings, const args::Arguments& arguments);

} // namespace gpuward::cli

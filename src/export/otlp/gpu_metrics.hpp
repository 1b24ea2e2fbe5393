#pragma once

#include <vector>

#include "export/monitor_status.hpp"
#include "export/record.hpp"
#include "timeline/sample.hpp"

namespace gpuward::exporter {

/// OpenTelemetry's hardware conventions (hw.*), and gpuward.* for what they do not cover.
std::vector<Metric> otlp_metrics(const timeline::Sample& sample, const MonitorStatus& status);

Metric otlp_check_metric(const std::vector<Finding>& findings);

} // namespace gpuward::exporter

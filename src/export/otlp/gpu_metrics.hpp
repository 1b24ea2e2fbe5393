#pragma once

#include <vector>

#include "export/record.hpp"
#include "export/sample.hpp"

namespace gpuward::exporter {

/// OpenTelemetry's hardware conventions (hw.*), and gpuward.* for what they do not cover.
std::vector<Metric> otlp_metrics(const Sample& sample, const Vitals& vitals);

Metric otlp_check_metric(const std::vector<Finding>& findings);

} // namespace gpuward::exporter

#pragma once

#include <string>

#include "config/settings.hpp"
#include "export/monitor_status.hpp"
#include "export/prometheus/exposition.hpp"
#include "timeline/sample.hpp"

namespace gpuward::exporter {

/// A file is read long after it is written, so it gives the sample's time but not its age.
enum class Medium : std::uint8_t { scrape, file };

/// With no sample, only the monitor's own metrics: old readings are never passed off as current.
std::string metrics_text(const timeline::Sample* sample, const MonitorStatus& status,
                         const config::MonitorSettings& settings, Medium medium);

/// The verdicts alone, for `check`.
std::string check_metrics_text(const checks::Report& report);

/// The names and labels of AMD's device-metrics-exporter.
void write_amd_names(Exposition& out, const timeline::Sample& sample, std::string_view prefix);
/// Those of NVIDIA's dcgm-exporter.
void write_dcgm_names(Exposition& out, const timeline::Sample& sample);

} // namespace gpuward::exporter

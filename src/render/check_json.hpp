#pragma once

#include <string>

#include "checks/report.hpp"

namespace gpuward::render {

/// One line. `results` is condensed. Each item of `inventory` has index, id, vendor, name, vbios_version,
/// driver_version, firmware (block: version), compute_partition, memory_partition, temperature_c and busy_percent;
/// null where unknown.
std::string report_json(const checks::Report& report);

} // namespace gpuward::render

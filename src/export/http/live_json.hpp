#pragma once

#include <string>

#include "timeline/sample.hpp"

namespace gpuward::exporter {

/// All that the page shows of one sample: the JSON of `status`, the findings, and what `status` says beside its tables.
std::string live_json(const timeline::Sample& sample, bool keeps_history);

} // namespace gpuward::exporter

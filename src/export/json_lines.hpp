#pragma once

#include <string>

#include "export/record.hpp"
#include "timeline/sample.hpp"

namespace gpuward::exporter {

/// The document of `status --json`, with "type": "sample" and each check's verdict.
std::string sample_line(const timeline::Sample& sample);

/// schema, type (the record's event), host and time, then the attributes.
std::string record_line(const EventRecord& record, std::string_view host);

} // namespace gpuward::exporter

#pragma once

#include <memory>

#include "export/otlp/settings.hpp"
#include "export/sinks/destination.hpp"

namespace gpuward::exporter {

/// Takes what encode_metrics or encode_logs made, and says by OTLP's rules whether to send it again.
Result<std::unique_ptr<Destination>> open_otlp_collector(const OtlpEndpoint& endpoint);

} // namespace gpuward::exporter

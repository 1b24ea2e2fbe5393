#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/environment.hpp"
#include "base/result.hpp"
#include "export/record.hpp"

namespace gpuward::exporter {

/// Where one signal goes, and how.
struct OtlpEndpoint {
    std::string url;
    std::vector<std::string> headers{}; // "Name: value"
    Seconds timeout{10};
    bool gzip = false;
    std::string certificate{}, client_certificate{}, client_key{}; // files
};

struct OtlpSettings {
    std::optional<OtlpEndpoint> metrics; // absent where turned off
    std::optional<OtlpEndpoint> logs;
    Attributes resource;        // only what the variables give
    Seconds export_interval{0}; // the least time between two pushes of metrics
};

/// From the standard OTEL_* variables. A `base_url` that is not empty wins over their endpoints.
Result<OtlpSettings> read_otlp_settings(const Environment& environment, std::string_view base_url = {});

/// Adds the attribute, or replaces the one with its key.
void set_attribute(Attributes& attributes, Attribute attribute);

/// Without the password and query that it may hold, for messages.
std::string url_for_display(std::string_view url);

} // namespace gpuward::exporter

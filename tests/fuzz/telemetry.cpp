#include <algorithm>

#include "base/safe_text.hpp"
#include "export/http/listener.hpp"
#include "export/http/past_request.hpp"
#include "export/otlp/encoding.hpp"
#include "export/otlp/settings.hpp"
#include "export/prometheus/exposition.hpp"

namespace gpuward::fuzz {

/// A collector's replies, the OTEL_* variables, a listening address, a request for the past, and users' bytes as a
/// label.
void fuzz_telemetry(std::string_view input) {
    using namespace exporter;
    (void)decode_partial_success(input);
    (void)decode_status_message(input);
    (void)parse_listen_address(input);
    (void)url_for_display(input);
    for (const char* path : {"/api/past", "/api/job"}) {
        const auto request = parse_past_request(path, input);
        if (!request && !request.error().is_usage) __builtin_trap();
        if (request &&
            std::max({request->since.size(), request->until.size(), request->job.name.size()}) > longest_parameter)
            __builtin_trap();
    }
    for (const char* name : {"OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TIMEOUT",
                             "OTEL_RESOURCE_ATTRIBUTES"}) {
        const auto settings = read_otlp_settings({{name, std::string(input)}});
        if (!settings) continue;
        for (const std::string& header : settings->logs->headers) {
            if (header.find_first_of("\r\n") != std::string::npos) __builtin_trap();
        }
    }
    Exposition out;
    out.gauge("name", "Help.").add(Labels().add("label", input), 1);
    const std::string text = out.finish();
    if (std::ranges::count(text, '\n') != 3 || valid_utf8(text) != text) __builtin_trap();
}

} // namespace gpuward::fuzz

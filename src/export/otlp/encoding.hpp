#pragma once

#include <optional>
#include <span>
#include <string>

#include "export/record.hpp"

// The protobuf messages of opentelemetry-proto's collector services.
namespace gpuward::exporter {

/// Who is speaking.
struct OtlpSource {
    Attributes resource;
    std::string scope;
    std::string scope_version{};
};

/// Counters are cumulative since `start`. Metrics with no point are left out.
std::string encode_metrics(const OtlpSource& source, std::span<const Metric> metrics, WallTime start, WallTime time);
std::string encode_logs(const OtlpSource& source, std::span<const LogRecord> records);

struct PartialSuccess {
    std::int64_t rejected = 0;
    std::string message;
};

/// From the body of a 200. What does not decode says nothing.
PartialSuccess decode_partial_success(std::string_view body);
/// From the google.rpc.Status of a failure; empty where it is none.
std::string decode_status_message(std::string_view body);

} // namespace gpuward::exporter

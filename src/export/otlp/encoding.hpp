#pragma once

#include <optional>
#include <span>
#include <string>

#include "export/record.hpp"

// The protobuf messages of opentelemetry-proto's collector services.
namespace gpuward::exporter {

/// The resource and the scope that a request names as its origin.
struct OtlpSource {
    Attributes resource;
    std::string scope;
    std::string scope_version{};
};

/// Counters are cumulative since `start`. Metrics with no point are left out.
std::string encode_metrics(const OtlpSource& source, std::span<const Metric> metrics, WallTime start, WallTime time);
std::string encode_logs(const OtlpSource& source, std::span<const EventRecord> records);

struct PartialSuccess {
    std::int64_t rejected = 0;
    std::string message;
};

/// From the body of a 200. A body that does not decode counts as full success.
PartialSuccess decode_partial_success(std::string_view body);
/// From the google.rpc.Status of a failure; empty where it is none.
std::string decode_status_message(std::string_view body);

} // namespace gpuward::exporter

#pragma once

#include <memory>
#include <span>

#include "compat/gcm/parameters.hpp"
#include "export/record.hpp"

namespace gpuward::gcm {

/// Fields in output order. Every sink leaves out the unknown ones.
using Record = exporter::Attributes;

enum class RecordType : std::uint8_t { log, metric };

class Sink {
public:
    virtual ~Sink() = default;
    virtual void write(RecordType type, std::span<const Record> records, WallTime time) = 0;
    /// Waits for what is queued, and says whether everything arrived.
    virtual bool finish() { return true; }
};

constexpr Parameter sink_options_parameter{
    {"sink-opt", 'o', "KEY=VALUE", "file_path; otel_endpoint, otel_timeout, log_ and metric_resource_attributes"},
    Kind::list,
    "",
    "sink_opts"};

/// Dotted keys and their values. A map, `key={'a': 'b'}`, comes as `key.a`.
using SinkOptions = std::map<std::string, std::string, std::less<>>;
Result<SinkOptions> parse_sink_options(std::span<const std::string> typed);

/// The one that --sink and --sink-opt describe.
Result<std::unique_ptr<Sink>> open_sink(const Values& values);

Result<std::unique_ptr<Sink>> open_otel_sink(const SinkOptions& options);

} // namespace gpuward::gcm

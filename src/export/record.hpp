#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/units.hpp"

// What is exported, before any sink has given it a format.
namespace gpuward::exporter {

/// An unknown value (monostate) is null in JSON and left out of OTLP.
using AttributeValue = std::variant<std::monostate, bool, std::int64_t, double, std::string, std::vector<std::string>>;

struct Attribute {
    std::string key;
    AttributeValue value;
};

using Attributes = std::vector<Attribute>;

/// With OpenTelemetry's numbers.
enum class RecordSeverity : std::uint8_t { info = 9, warn = 13, error = 17 };

struct EventRecord {
    WallTime time;
    RecordSeverity severity = RecordSeverity::info;
    std::string event{}; // which kind of record it is; may be empty
    std::string body{};
    Attributes attributes{};
};

enum class Instrument : std::uint8_t { gauge, counter, up_down_counter };

struct Point {
    Attributes attributes;
    std::variant<std::int64_t, double> value;
};

struct Metric {
    std::string name;
    std::string unit{};
    std::string description{};
    Instrument instrument = Instrument::gauge;
    std::vector<Point> points{};
};

} // namespace gpuward::exporter

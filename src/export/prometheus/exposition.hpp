#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gpuward::exporter {

/// A series' labels. Any bytes are safe as a value.
class Labels {
public:
    Labels& add(std::string_view name, std::string_view value);
    /// Prometheus takes an empty label for an absent one.
    Labels& add_if_any(std::string_view name, std::string_view value) {
        return value.empty() ? *this : add(name, value);
    }
    const std::string& text() const { return text_; }

private:
    std::string text_;
};

/// Writes Prometheus's text format, one family after another. A family with no series leaves no trace.
class Exposition {
public:
    enum class Type : std::uint8_t { gauge, counter, untyped };

    Exposition& family(std::string_view name, Type type, std::string_view help);
    Exposition& gauge(std::string_view name, std::string_view help) { return family(name, Type::gauge, help); }
    Exposition& counter(std::string_view name, std::string_view help) { return family(name, Type::counter, help); }

    /// A missing value is an absent series.
    void add(const Labels& labels, std::optional<double> value);
    void add(double value) { add({}, value); }

    std::string finish() { return std::move(text_); }

private:
    std::string text_;
    std::string name_;
    std::string unwritten_header_;
};

} // namespace gpuward::exporter

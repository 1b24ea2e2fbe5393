#include "export/otlp/settings.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"
#include "export/percent_encoding.hpp"

namespace gpuward::exporter {
namespace {

struct Signal {
    std::string_view infix; // in variables' names
    std::string_view path;
};

struct Variable {
    std::string name;
    std::string_view value;
};

using Pairs = std::vector<std::pair<std::string, std::string>>;

/// An empty variable counts as unset.
std::optional<Variable> otel_variable(const Environment& environment, std::string name) {
    const std::string_view value = trim(find_variable(environment, name).value_or(""));
    if (value.empty()) return std::nullopt;
    return Variable{std::move(name), value};
}

std::optional<Variable> exporter_variable(const Environment& environment, Signal signal, std::string_view setting) {
    auto own = otel_variable(environment, fmt::format("OTEL_EXPORTER_OTLP_{}_{}", signal.infix, setting));
    return own ? own : otel_variable(environment, fmt::format("OTEL_EXPORTER_OTLP_{}", setting));
}

bool has_value(const std::optional<Variable>& variable, std::string_view value) {
    return variable && equal_ignoring_case(variable->value, value);
}

/// "k1=v1,k2=v2". Errors do not quote the text, which may hold a secret.
Result<Pairs> parse_pairs(const std::optional<Variable>& variable) {
    Pairs pairs;
    if (!variable) return pairs;
    for (std::string_view item : split(variable->value, ',')) {
        if (trim(item).empty()) continue;
        const bool has_equals = contains(item, "=");
        const std::string_view key = trim(take_until(item, '='));
        if (!has_equals || key.empty()) {
            return fail_usage("{}: item {} is not of the form name=value", variable->name, pairs.size() + 1);
        }
        pairs.emplace_back(percent_decoded(key), percent_decoded(trim(item)));
    }
    return pairs;
}

Result<std::vector<std::string>> parse_headers(const std::optional<Variable>& variable) {
    const auto pairs = parse_pairs(variable);
    if (!pairs) return pass_on(pairs);
    const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
    std::vector<std::string> headers;
    for (const auto& [name, value] : *pairs) {
        if (name.find_first_of(": ") != std::string::npos || std::ranges::any_of(name + value, is_control)) {
            return fail_usage("{}: item {} is not a valid HTTP header", variable->name, headers.size() + 1);
        }
        headers.push_back(name + ": " + value);
    }
    return headers;
}

Result<Seconds> parse_milliseconds(const std::optional<Variable>& variable, Seconds otherwise) {
    if (!variable) return otherwise;
    const auto number = parse_decimal(variable->value);
    if (!number || *number < 0 || *number > 2e9) {
        return fail_usage("{} must be a number of milliseconds, not '{}'", variable->name, variable->value);
    }
    return Seconds(*number / 1000);
}

Result<std::string> choose_url(const Environment& environment, Signal signal, std::string_view base_url) {
    const auto own = otel_variable(environment, fmt::format("OTEL_EXPORTER_OTLP_{}_ENDPOINT", signal.infix));
    const auto shared = otel_variable(environment, "OTEL_EXPORTER_OTLP_ENDPOINT");
    const Variable chosen = !base_url.empty() ? Variable{"the OTLP endpoint", trim(base_url)}
                            : own             ? *own
                                              : shared.value_or(Variable{"", "http://localhost:4318"});
    const std::string lower = to_lower(chosen.value);
    if ((!lower.starts_with("http://") && !lower.starts_with("https://")) || lower.ends_with("//")) {
        return fail_usage("{} must be a URL such as http://collector:4318, not '{}'", chosen.name,
                          url_for_display(chosen.value));
    }
    if (base_url.empty() && own) return std::string(chosen.value);
    const std::string_view base = chosen.value.substr(0, chosen.value.find('?'));
    return fmt::format("{}{}{}{}", base, base.ends_with('/') ? "" : "/", signal.path, chosen.value.substr(base.size()));
}

Result<std::optional<OtlpEndpoint>> read_endpoint(const Environment& environment, Signal signal,
                                                  std::string_view base_url) {
    const auto setting = [&](std::string_view name) { return exporter_variable(environment, signal, name); };
    const auto file = [&](std::string_view name) { return std::string(setting(name).value_or(Variable{}).value); };
    if (has_value(otel_variable(environment, "OTEL_SDK_DISABLED"), "true") ||
        has_value(otel_variable(environment, fmt::format("OTEL_{}_EXPORTER", signal.infix)), "none")) {
        return std::nullopt;
    }
    if (const auto protocol = setting("PROTOCOL"); protocol && !has_value(protocol, "http/protobuf")) {
        return fail_usage("{} is '{}', but only http/protobuf is spoken; collectors take it on port 4318",
                          protocol->name, protocol->value);
    }
    const auto compression = setting("COMPRESSION");
    if (compression && !has_value(compression, "gzip") && !has_value(compression, "none")) {
        return fail_usage("{} must be gzip or none, not '{}'", compression->name, compression->value);
    }
    const auto url = choose_url(environment, signal, base_url);
    if (!url) return pass_on(url);
    const auto headers = parse_headers(setting("HEADERS"));
    if (!headers) return pass_on(headers);
    const auto timeout = parse_milliseconds(setting("TIMEOUT"), Seconds{10});
    if (!timeout) return pass_on(timeout);
    return OtlpEndpoint{.url = *url,
                        .headers = *headers,
                        .timeout = *timeout,
                        .gzip = has_value(compression, "gzip"),
                        .certificate = file("CERTIFICATE"),
                        .client_certificate = file("CLIENT_CERTIFICATE"),
                        .client_key = file("CLIENT_KEY")};
}

Result<Attributes> read_resource(const Environment& environment) {
    const auto pairs = parse_pairs(otel_variable(environment, "OTEL_RESOURCE_ATTRIBUTES"));
    if (!pairs) return pass_on(pairs);
    Attributes resource;
    for (const auto& [key, value] : *pairs) set_attribute(resource, {key, value});
    if (const auto service = otel_variable(environment, "OTEL_SERVICE_NAME")) {
        set_attribute(resource, {"service.name", std::string(service->value)});
    }
    return resource;
}

} // namespace

Result<OtlpSettings> read_otlp_settings(const Environment& environment, std::string_view base_url) {
    auto metrics = read_endpoint(environment, {"METRICS", "v1/metrics"}, base_url);
    if (!metrics) return pass_on(metrics);
    const auto logs = read_endpoint(environment, {"LOGS", "v1/logs"}, base_url);
    if (!logs) return pass_on(logs);
    const auto resource = read_resource(environment);
    if (!resource) return pass_on(resource);
    const auto interval = parse_milliseconds(otel_variable(environment, "OTEL_METRIC_EXPORT_INTERVAL"), Seconds{0});
    if (!interval) return pass_on(interval);
    const auto limit = parse_milliseconds(otel_variable(environment, "OTEL_METRIC_EXPORT_TIMEOUT"), Seconds{0});
    if (!limit) return pass_on(limit);
    if (*metrics && limit->count() > 0) (*metrics)->timeout = std::min((*metrics)->timeout, *limit);
    return OtlpSettings{*metrics, *logs, *resource, *interval};
}

void set_attribute(Attributes& attributes, Attribute attribute) {
    std::erase_if(attributes, [&](const Attribute& old) { return old.key == attribute.key; });
    attributes.push_back(std::move(attribute));
}

std::string url_for_display(std::string_view url) {
    url = url.substr(0, url.find('?'));
    const std::size_t host = contains(url, "://") ? url.find("://") + 3 : 0;
    const std::size_t at = url.substr(0, url.find('/', host)).rfind('@');
    if (at == std::string_view::npos || at < host) return std::string(url);
    return fmt::format("{}{}", url.substr(0, host), url.substr(at + 1));
}

} // namespace gpuward::exporter

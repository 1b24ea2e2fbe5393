#include "base/text.hpp"
#include "compat/gcm/sink.hpp"

namespace gpuward::gcm {
namespace {

bool is_quote(char letter) {
    return letter == '\'' || letter == '"';
}

/// Removes and returns a YAML scalar, which ends at its closing quote or before one of `ends`.
std::string take_scalar(std::string_view& text, std::string_view ends) {
    text = trim(text);
    std::string_view scalar;
    if (!text.empty() && is_quote(text.front())) {
        const char quote = text.front();
        text.remove_prefix(1);
        scalar = take_until(text, quote);
    } else {
        scalar = text.substr(0, text.find_first_of(ends));
        text.remove_prefix(scalar.size());
        scalar = trim(scalar);
    }
    text = trim(text);
    return std::string(scalar);
}

bool add_map_entries(SinkOptions& options, std::string_view key, std::string_view entries) {
    while (!trim(entries).empty()) {
        const std::string name = take_scalar(entries, ":,");
        if (name.empty() || !entries.starts_with(':')) return false;
        entries.remove_prefix(1);
        options[fmt::format("{}.{}", key, name)] = take_scalar(entries, ",");
        if (!take_until(entries, ',').empty()) return false;
    }
    return true;
}

} // namespace

Result<SinkOptions> parse_sink_options(std::span<const std::string> typed) {
    SinkOptions options;
    for (const std::string& option : typed) {
        std::string_view value = option;
        const std::string key(trim(take_until(value, '=')));
        value = trim(value);
        if (key.empty() || !contains(option, "=")) return fail_usage("--sink-opt takes KEY=VALUE, not '{}'", option);
        if (!value.starts_with('{')) {
            options[key] = take_scalar(value, "");
        } else if (!value.ends_with('}') || !add_map_entries(options, key, value.substr(1, value.size() - 2))) {
            return fail_usage("--sink-opt {}: write a map as {{'name': 'value', ...}}", key);
        }
    }
    return options;
}

} // namespace gpuward::gcm

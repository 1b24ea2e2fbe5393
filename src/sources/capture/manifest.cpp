#include "sources/capture/manifest.hpp"

#include <algorithm>
#include <array>

#include "base/json.hpp"
#include "base/json_writer.hpp"

namespace gpuward::sources {
namespace {

constexpr std::uint64_t manifest_schema = 1;
constexpr std::array<std::string_view, 5> access_names{"read", "list", "read_link", "status", "anything_absent"};
constexpr std::uint64_t highest_errno = 4095;
constexpr std::uint64_t latest_time_ms = 9'000'000'000'000; // what the clock's type can hold

Result<> add_failure(Failures& failures, const Json& entry) {
    const auto* access = std::ranges::find(access_names, entry["access"].text);
    const std::string& path = entry["path"].text;
    const std::uint64_t error = entry["errno"].whole_number().value_or(0);
    const bool hangs = entry["hangs"].text == "true";
    if (access == access_names.end() || !path.starts_with('/') || (!hangs && (error == 0 || error > highest_errno))) {
        return fail("one of its failures lacks an access, a path or an errno");
    }
    failures[{static_cast<AccessKind>(access - access_names.begin()), path}] =
        hangs ? never_returns : static_cast<int>(error);
    return {};
}

} // namespace

std::string to_json(const Manifest& manifest) {
    JsonWriter json;
    json.begin_object().member("schema", manifest_schema).member("simulated", manifest.simulated);
    json.member("host", manifest.host);
    if (manifest.time) json.member("time_unix_ms", unix_milliseconds(*manifest.time));
    json.key("failures").begin_array();
    for (const auto& [key, error] : manifest.failures) {
        json.begin_object().member("access", access_names[static_cast<std::size_t>(key.first)]);
        json.member("path", key.second);
        (error == never_returns ? json.member("hangs", true) : json.member("errno", error)).end_object();
    }
    return json.end_array().end_object().finish();
}

Result<Manifest> parse_manifest(std::string_view text) {
    const auto json = parse_json(text);
    if (!json) return pass_on(json);
    const auto schema = (*json)["schema"].whole_number();
    if (!schema) return fail("it has no schema number");
    if (*schema != manifest_schema) {
        return fail("it has schema {} and this gpuward reads {}; use a newer gpuward", *schema, manifest_schema);
    }
    Manifest manifest{.simulated = (*json)["simulated"].text == "true", .host = (*json)["host"].text};
    if (const auto time = (*json)["time_unix_ms"].whole_number(); time && *time < latest_time_ms) {
        manifest.time = WallTime(std::chrono::milliseconds(*time));
    }
    for (const Json& entry : (*json)["failures"].items) {
        if (const auto added = add_failure(manifest.failures, entry); !added) return pass_on(added);
    }
    return manifest;
}

} // namespace gpuward::sources

#include "sources/acknowledged_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/json.hpp"
#include "base/json_writer.hpp"
#include "base/units.hpp"
#include "os/fd.hpp"
#include "os/files.hpp"

namespace gpuward::sources {
namespace {

constexpr std::uint64_t acknowledged_version = 1;
constexpr off_t acknowledged_size_limit = 4 * MiB;

void write_mark(JsonWriter& json, const LogMark& mark) {
    json.key("log").begin_object().member("sequence", mark.sequence).member("saved_line", mark.saved_line);
    json.member("saved_repeats", mark.saved_repeats).end_object();
}

LogMark read_mark(const Json& log) {
    return {log["sequence"].whole_number(), log["saved_line"].text, log["saved_repeats"].whole_number().value_or(0)};
}

AcknowledgedDevice read_device_entry(const Json& entry) {
    AcknowledgedDevice device{entry["uuid"].text, entry["boot"].text, entry["gpus"].whole_number().value_or(1)};
    for (const Json& number : entry["numbers"].items) {
        if (const auto value = number.whole_number()) device.numbers[number.key] = *value;
    }
    device.log = read_mark(entry["log"]);
    return device;
}

bool is_ours_or_roots(const struct stat& status) {
    return status.st_uid == 0 || status.st_uid == ::geteuid();
}

} // namespace

std::string acknowledged_json(const Acknowledged& state) {
    JsonWriter json;
    json.begin_object().member("version", acknowledged_version).member("time", state.time).member("boot", state.boot);
    json.member("whole_node", state.whole_node).member("without_driver", state.without_driver);
    write_mark(json, state.log);
    json.key("devices").begin_object();
    for (const auto& [id, device] : state.devices) {
        json.key(id).begin_object().member("uuid", device.uuid).member("boot", device.boot).member("gpus", device.gpus);
        json.key("numbers").begin_object();
        for (const auto& [name, value] : device.numbers) json.member(name, value);
        write_mark(json.end_object(), device.log);
        json.end_object();
    }
    return json.end_object().end_object().finish();
}

Result<Acknowledged> parse_acknowledged(std::string_view text) {
    const auto parsed = parse_json(text);
    if (!parsed) return pass_on(parsed);
    const Json& top = *parsed;
    if (top["version"].whole_number() != acknowledged_version || !top["devices"].is(Json::Kind::object)) {
        return fail("it is not version {} of the format", acknowledged_version);
    }
    Acknowledged state{top["time"].text, top["boot"].text, top["whole_node"].text == "true"};
    for (const Json& entry : top["devices"].items) state.devices[entry.key] = read_device_entry(entry);
    for (const Json& address : top["without_driver"].items) state.without_driver.push_back(address.text);
    state.log = read_mark(top["log"]);
    return state;
}

std::string acknowledged_path(const std::string& folder) {
    return folder + "/acknowledged.json";
}

Result<Acknowledged> load_acknowledged(const std::string& folder) {
    const std::string path = acknowledged_path(folder);
    const os::Fd file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file && (errno == ENOENT || errno == ENOTDIR)) return Acknowledged{};
    if (!file && errno == ELOOP) return fail("{} is a link", path);
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) return fail_system(errno, "cannot read " + path);
    if (!is_ours_or_roots(status) || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
        return fail("another user could have written {}", path);
    }
    if (!S_ISREG(status.st_mode) || status.st_size > acknowledged_size_limit) return fail("{} is not ours", path);
    std::string text(static_cast<std::size_t>(status.st_size), '\0');
    if (::read(file.get(), text.data(), text.size()) != status.st_size) return fail("cannot read all of {}", path);
    auto state = parse_acknowledged(text);
    if (!state) return fail("{}: {}", path, state.error().message);
    return state;
}

Result<> save_acknowledged(const std::string& folder, const Acknowledged& state) {
    if (::mkdir(folder.c_str(), 0755) == 0) ::chmod(folder.c_str(), 0755); // whatever the umask, users' checks read it
    struct stat status{};
    if (::lstat(folder.c_str(), &status) != 0) return fail_system(errno, "cannot make " + folder);
    if (S_ISLNK(status.st_mode) && !is_ours_or_roots(status)) return fail("{} is another user's link", folder);
    return os::replace_file(acknowledged_path(folder), acknowledged_json(state));
}

} // namespace gpuward::sources

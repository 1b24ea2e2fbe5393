#include "slurm/drain_record.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "base/host_list.hpp"
#include "base/json.hpp"
#include "base/json_writer.hpp"
#include "os/back_off.hpp"
#include "os/files.hpp"

namespace gpuward::slurm {
namespace {

constexpr std::uint64_t drain_record_version = 1;
constexpr Seconds record_lock_wait{10};

} // namespace

void DrainRecord::add_causes(const std::vector<Finding>& findings) {
    for (const Finding& finding : findings) {
        if (finding.verdict != Verdict::fail) continue;
        for (const std::string& id : finding.ids.empty() ? std::vector<std::string>{""} : finding.ids) {
            DrainCause cause{finding.check, finding.rule, id};
            if (std::ranges::count(causes, cause) == 0) causes.push_back(std::move(cause));
        }
    }
}

std::string drain_record_text(const DrainRecord& record) {
    JsonWriter json;
    json.begin_object()
        .member("version", drain_record_version)
        .member("reason", record.reason)
        .key("causes")
        .begin_array();
    for (const DrainCause& cause : record.causes) {
        json.begin_object().member("check", cause.check).member("rule", cause.rule).member("id", cause.id).end_object();
    }
    return json.end_array().member("resumed_at", record.resumed_at).end_object().finish();
}

Result<DrainRecord> parse_drain_record(std::string_view text) {
    const auto document = parse_json(text);
    if (!document) return pass_on(document);
    if ((*document)["version"].whole_number() != drain_record_version)
        return fail("it is not of version {}", drain_record_version);
    DrainRecord record{(*document)["reason"].text, {}, {}};
    for (const Json& cause : (*document)["causes"].items)
        record.causes.push_back({cause["check"].text, cause["rule"].text, cause["id"].text});
    for (const Json& time : (*document)["resumed_at"].items) {
        const auto seconds = time.whole_number();
        if (!seconds) return fail("resumed_at holds something that is not a time");
        record.resumed_at.push_back(*seconds);
    }
    return record;
}

Result<DrainRecordFile> DrainRecordFile::open(const std::string& state_folder, std::string_view node) {
    if (!is_host_name(node)) return fail("\"{}\" is not the name of one node", node);
    if (::mkdir(state_folder.c_str(), 0755) == 0) ::chmod(state_folder.c_str(), 0755); // whatever slurmd's umask is
    const std::string stem = fmt::format("{}/slurm-{}", state_folder, node);
    // The lock file is private, because any user who could open it could hold the lock.
    os::Fd lock(::open((stem + ".lock").c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (!lock) return fail_system(errno, fmt::format("cannot open {}.lock", stem));
    os::BackOff pauses{.pause = Seconds(0.02), .deadline = deadline_after(record_lock_wait)};
    while (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK || !pauses.wait()) return fail_system(errno, fmt::format("cannot lock {}.lock", stem));
    }
    return DrainRecordFile(stem + ".json", std::move(lock));
}

Result<DrainRecord> DrainRecordFile::load() const {
    const auto text = os::read_user_file(path_, 1 * MiB);
    if (!text) return text.error().system_code == ENOENT ? Result<DrainRecord>() : pass_on(text);
    auto record = parse_drain_record(*text);
    if (!record) return fail("cannot use {}: {}", path_, record.error().message);
    return record;
}

Result<> DrainRecordFile::store(const DrainRecord& record) const {
    return os::replace_file(path_, drain_record_text(record));
}

} // namespace gpuward::slurm

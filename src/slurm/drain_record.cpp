#include "slurm/drain_record.hpp"

#include <algorithm>

#include "base/host_list.hpp"
#include "base/json.hpp"
#include "base/json_writer.hpp"
#include "os/trusted_files.hpp"
#include "store/documents.hpp"
#include "store/store.hpp"

namespace gpuward::slurm {
namespace {

constexpr std::uint64_t drain_record_version = 1;
constexpr Seconds record_lock_wait{6};
constexpr Seconds time_for_the_record{3};

/// The worker's side.
struct RecordKeeper {
    std::string folder, name;
    os::Fd lock{};

    Result<std::string> exchange(std::string_view text) {
        if (!lock) {
            auto taken = os::make_trusted_folder(folder).and_then([&](const std::string& real_folder) {
                return os::lock_private_file(fmt::format("{}/{}.lock", real_folder, name), record_lock_wait);
            });
            if (!taken) return pass_on(taken);
            lock = std::move(*taken);
        }
        store::Store store(folder, store::Store::Access::write);
        Result<std::optional<std::string>> stored = std::string(text);
        bool must_write = !text.empty();
        const auto read = must_write ? Result<>() : store.read([&](store::Database& database) {
            stored = store::document_or_older_file(&database, name, folder);
            must_write = stored && *stored && store::has_older_file_to_take_in(database, name, folder);
        });
        const auto written = !read || !must_write ? read : store.write([&](store::Database& database) {
            store::replace_document_and_older_file(database, name, folder, **stored);
        });
        return written.and_then([&] { return stored; }).map([](const auto& kept) { return kept.value_or(""); });
    }
};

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
    return json.end_array()
        .member("resumed_at", record.resumed_at)
        .member("boot", record.boot)
        .member("time", record.time)
        .end_object()
        .finish();
}

Result<DrainRecord> parse_drain_record(std::string_view text) {
    const auto document = parse_json(text);
    if (!document) return pass_on(document);
    if ((*document)["version"].whole_number() != drain_record_version)
        return fail("it is not of version {}", drain_record_version);
    DrainRecord record{(*document)["reason"].text, {}, {}, (*document)["boot"].text, (*document)["time"].text};
    for (const Json& cause : (*document)["causes"].items)
        record.causes.push_back({cause["check"].text, cause["rule"].text, cause["id"].text});
    for (const Json& time : (*document)["resumed_at"].items) {
        const auto seconds = time.whole_number();
        if (!seconds) return fail("resumed_at holds something that is not a time");
        record.resumed_at.push_back(*seconds);
    }
    return record;
}

Result<std::string> KeptDrainRecord::exchange(const std::string& text, Seconds timeout) {
    if (has_failed_) return fail("the process that keeps the drain record has failed");
    const auto answer = worker_.ask(text, deadline_after(timeout));
    has_failed_ = !answer;
    return answer.and_then(from_wire<Result<std::string>>);
}

Result<KeptDrainRecord> KeptDrainRecord::open(const std::string& state_folder, std::string_view node) {
    if (!is_host_name(node)) return fail("\"{}\" is not the name of one node", node);
    const auto keeper = std::make_shared<RecordKeeper>(RecordKeeper{state_folder, fmt::format("slurm-{}", node)});
    auto worker = os::Worker::start([keeper](std::string_view text) { return to_wire(keeper->exchange(text)); }, {},
                                    "keeps the drain record");
    if (!worker) return pass_on(worker);
    KeptDrainRecord kept(std::move(*worker));
    return kept.exchange("", record_lock_wait + time_for_the_record).map([&](std::string text) {
        kept.text_ = std::move(text);
        return std::move(kept);
    });
}

Result<DrainRecord> KeptDrainRecord::load() {
    if (text_.empty()) return DrainRecord();
    auto record = parse_drain_record(text_);
    if (!record) return fail("cannot use the record of the drain: {}", record.error().message);
    return record;
}

Result<> KeptDrainRecord::store(const DrainRecord& record) {
    return exchange(drain_record_text(record), time_for_the_record).map([&](std::string text) {
        text_ = std::move(text);
    });
}

} // namespace gpuward::slurm

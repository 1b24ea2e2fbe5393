#include "store/schema.hpp"

#include <array>

namespace gpuward::store {
namespace {

constexpr std::int64_t application_id = 0x67707577; // "gpuw"

// Step N leads from version N to version N + 1. A step that has been released never changes.
// Times are Unix milliseconds. docs/history-store.md says what each table holds.
constexpr std::array migration_steps{R"(
CREATE TABLE documents(name TEXT PRIMARY KEY, content TEXT NOT NULL);
CREATE TABLE recordings(id INTEGER PRIMARY KEY, start INTEGER, end INTEGER, next_within_s REAL, gpus TEXT);
CREATE TABLE samples(time INTEGER PRIMARY KEY, frame BLOB);
CREATE TABLE minutes(time INTEGER PRIMARY KEY, frame BLOB);
CREATE TABLE open_stretches(id INTEGER PRIMARY KEY, is_allocation INTEGER, kind TEXT, name TEXT, sluid TEXT,
    pod_name TEXT, pod_namespace TEXT, users TEXT, start INTEGER, seen_from_start INTEGER, finished INTEGER, holds TEXT,
    pids TEXT, peak_busy_percent REAL, peak_memory_bytes INTEGER, shared INTEGER, allocated_ids TEXT, faults TEXT);
CREATE TABLE progress(id INTEGER PRIMARY KEY, end INTEGER, duration_ms INTEGER, gpu_ms INTEGER,
    busy_millipercent INTEGER, idle_millipercent INTEGER, energy_mj INTEGER);
CREATE TABLE stretches(id INTEGER PRIMARY KEY, is_allocation INTEGER, kind TEXT, name TEXT, sluid TEXT,
    pod_name TEXT, pod_namespace TEXT, users TEXT, start INTEGER, seen_from_start INTEGER, finished INTEGER, holds TEXT,
    pids TEXT, peak_busy_percent REAL, peak_memory_bytes INTEGER, shared INTEGER, allocated_ids TEXT, faults TEXT,
    end INTEGER, duration_ms INTEGER, gpu_ms INTEGER, busy_millipercent INTEGER, idle_millipercent INTEGER,
    energy_mj INTEGER, gone_by INTEGER, reach INTEGER);
CREATE INDEX stretches_by_time ON stretches(reach, gone_by);
CREATE INDEX stretches_by_name ON stretches(name);
CREATE INDEX stretches_by_sluid ON stretches(sluid) WHERE sluid != '';
CREATE TABLE owed(sink TEXT, stretch INTEGER, may_have_arrived INTEGER, PRIMARY KEY(sink, stretch)) WITHOUT ROWID;
CREATE TABLE events(id INTEGER PRIMARY KEY, kind TEXT, since INTEGER, time INTEGER, check_name TEXT, rule TEXT,
    verdict TEXT, message TEXT, device TEXT, ids TEXT, board INTEGER, holder_kind TEXT, holder TEXT, user TEXT,
    pid INTEGER, count INTEGER, is_incident INTEGER, source TEXT);
CREATE INDEX events_by_time ON events(time);
CREATE INDEX events_by_source ON events(source) WHERE source != '';
)"};

void take_steps_from(Database& database, std::size_t version) {
    for (; version < migration_steps.size(); ++version) database.script(migration_steps[version]);
    database.script(fmt::format("PRAGMA user_version = {}", version).c_str());
}

} // namespace

void create_schema(Database& database) {
    // Each commit writes whole pages, and most change a few bytes in each.
    database.script("PRAGMA page_size = 512; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = MEMORY; BEGIN");
    database.script(fmt::format("PRAGMA application_id = {}", application_id).c_str());
    take_steps_from(database, 0);
    database.script("COMMIT");
}

Result<> migrate(Database& database, const std::string& path) {
    const std::size_t version = database.one<std::size_t>("PRAGMA user_version").value_or(0);
    if (version == 0 || database.one<std::int64_t>("PRAGMA application_id") != application_id) {
        database.report_damage("it is not a history of gpuward's");
    } else if (version > migration_steps.size()) {
        return fail("{} is of version {}, and this gpuward reads up to version {}; upgrade it", path, version,
                    migration_steps.size());
    } else if (version < migration_steps.size()) {
        take_steps_from(database, version);
    }
    return {};
}

} // namespace gpuward::store

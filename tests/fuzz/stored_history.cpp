#include "base/json.hpp"
#include "history/holders.hpp"
#include "history/job.hpp"
#include "history/series.hpp"
#include "os/memory_file_system.hpp"
#include "pieces.hpp"
#include "render/history_views.hpp"
#include "store/fault_memory.hpp"
#include "store/readings.hpp"
#include "store/speeds.hpp"

namespace gpuward::fuzz {
namespace {

/// An hour of job 7 on one GPU, which ends in a fault.
constexpr const char* one_job = R"(
INSERT INTO recordings VALUES(1, 1790000000000, 1790003600000, 0, 'a 0 1 1000000000');
INSERT INTO samples VALUES(1790000060000, x'0100904e010a0a010a0a02000a');
INSERT INTO stretches VALUES(1, 0, 'slurm_job', '7', '', '', '', 'ann', 1790000000000, 1, 1, 'a 0 0 1000 0', '40 41',
    90, 1000, 0, 'a', '', 1790003000000, 3000000, 3000000, 50000, 10000, 1000, 1790003010000, 3840000);
INSERT INTO events VALUES(1, 'hang', 1790002900000, 1790002990000, 'kernel-log', 'hang', 'fail', 'it hung', 'a', 'a', 1,
    'slurm_job', '7', 'ann', 40, 1, 1, '');
INSERT INTO documents VALUES('faults', '{"boards":[],"logged":[]}'), ('speeds beside faults', '{}');
)";

void damage_cells(store::Database& database, std::string_view input) {
    database.script(one_job);
    for_each_piece(input, [&](std::string_view place, std::string_view value) {
        const std::string_view table = take_until(place, '.');
        if (!database.one<int>("SELECT 1 FROM pragma_table_info(?) WHERE name = ? AND pk = 0", table, place)) return;
        database.run(fmt::format("UPDATE {} SET {} = ?", table, place), value);
    });
    static_cast<void>(store::load_speeds(database, {}));
}

} // namespace

/// A frame, the record of faults, and then cells of the store, each of which a piece names as TABLE.COLUMN.
void fuzz_stored_history(std::string_view input) {
    if (const auto frame = store::decode_frame({}, input)) {
        if (!store::decode_frame({}, store::encode_frame(*frame))) __builtin_trap();
    }
    if (const auto memory = store::parse_memory(input)) {
        if (!store::parse_memory(store::memory_json(*memory))) __builtin_trap();
        return;
    }
    static const os::Folder no_files = os::Folder::top_of(std::make_shared<os::MemoryFileSystem>());
    const sources::Origin origin{
        .root = no_files, .host = "n1", .simulate_past = [&](auto& database) { damage_cells(database, input); }};
    if (const auto job = history::read_job(origin, {"job", "7"})) {
        if (!parse_json(render::job_json(*job)) || contains(render::job_text(*job, {}), "\x1b")) __builtin_trap();
    }
    history::HistoryQuery query{.since = "2026-09-21T14:00Z", .until = "2026-09-21T16:00Z"};
    query.faults = input.size() % 3 == 1;
    if (input.size() % 3 == 2) query.totals_by = "user";
    if (const auto past = history::read_history(origin, query, {})) {
        static_cast<void>(history::read_series(origin, past->gpus, past->since, past->until, 8));
        if (!parse_json(render::history_json(*past))) __builtin_trap();
        if (contains(render::history_text(*past, {}) + render::history_csv(*past), "\x1b")) __builtin_trap();
    }
}

} // namespace gpuward::fuzz

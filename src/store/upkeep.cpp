#include "store/upkeep.hpp"

#include <algorithm>
#include <ctime>

#include "base/text.hpp"
#include "store/documents.hpp"
#include "store/readings.hpp"
#include "store/stretches.hpp"

namespace gpuward::store {
namespace {

constexpr Seconds tidy_interval{600};
constexpr std::int64_t most_dropped_at_once = 5000;
constexpr std::uint64_t room_for_side_files = usual_log_bytes + 128 * KiB;
constexpr std::int64_t few_recordings = 200;
constexpr int most_rounds_for_the_cap = 20;

/// The time that ages are counted from. It runs at most twice as fast as real time, so that a clock that is set years
/// ahead by mistake does not erase the history. A clock that has been ahead of it for a week is believed.
struct TidyMark {
    WallTime time;
    Seconds uptime;
    Seconds behind_for{0};
    bool is_finished = false;
};

std::optional<TidyMark> load_mark(Database& database) {
    const std::string text = get_document(database, "tidied").value_or("");
    std::string_view words = text;
    const auto time = parse_signed(take_word(words));
    const auto uptime_s = parse_decimal(take_word(words));
    const auto behind_for_s = parse_decimal(take_word(words));
    if (!time || !uptime_s || !behind_for_s) return std::nullopt;
    return TidyMark{from_unix_milliseconds(*time), Seconds(*uptime_s), Seconds(*behind_for_s), take_word(words) == "1"};
}

std::uint64_t bytes_in(Database& database, std::string_view pages_pragma) {
    return database.one<std::uint64_t>(pages_pragma).value_or(0) *
           database.one<std::uint64_t>("PRAGMA page_size").value_or(0);
}

std::uint64_t bytes_in_use(Database& database) {
    return bytes_in(database, "PRAGMA page_count") - bytes_in(database, "PRAGMA freelist_count");
}

/// `chosen` is a query for their ids, and `values` are its own. Returns how many there were.
template <class... Values>
std::int64_t drop_rows(Database& database, std::string_view table, const std::string& chosen, const Values&... values) {
    const auto last_holder_left =
        table != "stretches"
            ? std::nullopt
            : database.one<WallTime>(fmt::format("SELECT max(gone_by) FROM stretches WHERE id IN ({})", chosen),
                                     values...);
    const auto count = database.run(fmt::format("DELETE FROM {} WHERE rowid IN ({})", table, chosen), values...);
    if (!last_holder_left) return count;
    // Where the holders are gone, an empty GPU proves nothing, so that time becomes a gap.
    database.run("DELETE FROM recordings WHERE end < ?", *last_holder_left);
    database.run("UPDATE recordings SET start = ?1 WHERE start < ?1", *last_holder_left);
    database.run("DELETE FROM owed WHERE stretch NOT IN (SELECT id FROM stretches)");
    return count;
}

/// Returns whether there may be more.
bool drop_expired(Database& database, const config::HistorySettings& settings, WallTime now) {
    const auto drop = [&](std::string_view table, std::string_view time, Seconds kept) {
        // Rows are in the order of time, so only the first few thousand need a look.
        const auto expired = fmt::format(
            "SELECT id FROM (SELECT rowid AS id, {1} AS time FROM {0} ORDER BY rowid LIMIT ?) WHERE time < ?", table,
            time);
        return drop_rows(database, table, expired, most_dropped_at_once, shifted(now, -kept)) >
               most_dropped_at_once / 2;
    };
    const WallTime folded_until = shifted(now, -settings.keep_samples);
    const bool folds_whole_minutes = settings.keep_samples >= tidy_interval;
    bool has_more = fold_samples(
        database, folds_whole_minutes ? std::chrono::floor<std::chrono::minutes>(folded_until) : folded_until);
    has_more |= drop("minutes", "time", settings.keep_minutes);
    has_more |= drop("stretches", "end", settings.keep_records);
    has_more |= drop("events", "time", settings.keep_records);
    has_more |= drop("recordings", "end", settings.keep_records);
    return has_more;
}

/// Each kind loses its oldest twentieth, so that none is given up for another. The hardware's faults stay.
void make_room(Database& database) {
    const auto drop = [&](std::string_view table, std::string_view order = "rowid", std::string_view which = "1") {
        drop_rows(database, table,
                  fmt::format("SELECT rowid FROM {0} WHERE {2} ORDER BY {1} "
                              "LIMIT min(?, (SELECT count(*) FROM {0} WHERE {2}) / 20 + 1)",
                              table, order, which),
                  most_dropped_at_once);
    };
    drop("samples");
    drop("minutes");
    drop("stretches", "gone_by");
    drop("events", "rowid", "NOT is_incident AND verdict != 'fail' AND kind NOT IN ('acknowledgement', 'reboot')");
    // One recording can cover a year, so they go only where there are enough to take room.
    if (database.one<std::int64_t>("SELECT count(*) FROM recordings") > few_recordings) drop("recordings");
}

void save_mark(Database& database, const TidyMark& mark) {
    put_document(database, "tidied",
                 fmt::format("{} {:.3f} {:.0f} {:d}", unix_milliseconds(mark.time), mark.uptime.count(),
                             mark.behind_for.count(), mark.is_finished));
}

/// The stored uptime is rounded, so one that is a moment ahead does not mean a reboot.
Seconds time_between(Seconds earlier_uptime, Seconds uptime) {
    return uptime + Seconds(1) < earlier_uptime ? uptime : std::max(Seconds(0), uptime - earlier_uptime);
}

Seconds time_since_boot() {
    timespec uptime{};
    ::clock_gettime(CLOCK_BOOTTIME, &uptime);
    return std::chrono::seconds(uptime.tv_sec) + std::chrono::nanoseconds(uptime.tv_nsec);
}

} // namespace

void tidy(Database& database, const config::HistorySettings& settings, WallTime now, Seconds uptime) {
    const std::uint64_t cap = settings.max_size - std::min(settings.max_size / 2, room_for_side_files);
    const bool is_too_large = bytes_in(database, "PRAGMA page_count") > cap;
    TidyMark mark = load_mark(database).value_or(TidyMark{now, uptime});
    const Seconds passed = time_between(mark.uptime, uptime);
    if (!is_too_large && mark.is_finished && passed < std::min(tidy_interval, settings.keep_samples / 2)) return;

    const WallTime latest = mark.behind_for > std::chrono::days(7) ? now : shifted(mark.time, 2 * passed);
    mark = {std::min(now, latest), uptime, latest < now ? mark.behind_for + passed : Seconds(0)};
    mark.is_finished = !drop_expired(database, settings, mark.time);
    for (int round = 0; is_too_large && round < most_rounds_for_the_cap; ++round) {
        if (bytes_in_use(database) <= cap / 20 * 19) break;
        make_room(database);
    }
    if (is_too_large) database.run("PRAGMA incremental_vacuum");
    save_mark(database, mark);
}

void tidy(Database& database, const config::HistorySettings& settings) {
    tidy(database, settings, std::chrono::system_clock::now(), time_since_boot());
}

void start_counting_ages(Database& database) {
    save_mark(database, {std::chrono::system_clock::now(), time_since_boot()});
}

void follow_the_clock(Database& database) {
    const auto booted = unix_milliseconds(std::chrono::system_clock::now()) -
                        std::chrono::duration_cast<std::chrono::milliseconds>(time_since_boot()).count();
    const auto booted_before = parse_signed(get_document(database, "booted").value_or(""));
    const Seconds jump((static_cast<double>(booted) - static_cast<double>(booted_before.value_or(booted))) / 1000);
    if (booted_before && std::chrono::abs(jump) <= Seconds(1)) return;
    put_document(database, "booted", std::to_string(booted));
    for (Stretch& stretch : open_job_allocations(database)) {
        stretch.start = stretch.end = stretch.gone_by = shifted(stretch.start, jump);
        for (GpuHold& hold : stretch.holds) hold.start = hold.end = stretch.start;
        save_open_stretch(database, stretch);
    }
}

} // namespace gpuward::store

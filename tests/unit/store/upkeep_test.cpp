#include "store/upkeep.hpp"

#include "store/deliveries.hpp"
#include "store/events.hpp"
#include "store/readings.hpp"
#include "store/schema.hpp"
#include "store/scratch_store.hpp"
#include "store/stretches.hpp"

namespace gpuward::store::upkeep {
namespace {

using namespace std::chrono_literals;
using scratch::job_between, scratch::rows_in, scratch::sample_at, std::chrono::days;

class Tidy : public ::testing::Test {
protected:
    Tidy() { create_schema(database); }
    void TearDown() override { EXPECT_TRUE(database.take_status()); }

    void tidy_after(Seconds passed) {
        now = shifted(now, passed);
        tidy(database, settings, now, uptime += passed);
    }

    void add_past(WallTime time, EventKind kind = EventKind::finding) {
        add_sample(database, sample_at(time));
        close_stretch(database, job_between(++jobs, time, time + 1min));
        add_event(database, {.kind = kind,
                             .since = time,
                             .time = time,
                             .rule = std::to_string(jobs),
                             .verdict = Verdict::warn,
                             .is_incident = kind == EventKind::hang});
    }

    std::vector<Frame> frames() {
        std::vector<Frame> found;
        visit_frames(database, {}, WallTime::max(), [&](const Frame& frame) { found.push_back(frame); });
        return found;
    }

    Database database = std::move(*Database::in_memory());
    config::HistorySettings settings;
    WallTime now = std::chrono::sys_days(std::chrono::year(2026) / 6 / 1);
    Seconds uptime{1000};
    int jobs = 0;
};

TEST_F(Tidy, OldSamplesBecomeMinutes) {
    const WallTime old = now - days(3);
    for (int at = 0; at < 12; ++at) {
        Frame sample = sample_at(old + at * 10s, at < 3 ? 100 : 0);
        if (at == 4) sample.shares[0].memory_bytes = sample.gpus[0].memory_used_bytes = 9 * GiB;
        if (at == 5) sample.gpus[0].busy_percent.reset();
        if (at >= 6) sample.gpus[0] = {};
        add_sample(database, sample);
    }
    add_sample(database, sample_at(now - days(1)));
    tidy_after(0s);
    const std::vector<Frame> kept = frames();
    ASSERT_EQ(kept.size(), 3U);
    EXPECT_EQ(rows_in(database, "samples"), 1);
    EXPECT_EQ(kept[0].length, 60s);
    EXPECT_EQ(kept[0].last, old + 50s);
    EXPECT_EQ(kept[0].gpus[0].busy_percent, 60);
    EXPECT_EQ(kept[0].gpus[0].memory_used_bytes, 9 * GiB);
    EXPECT_EQ(kept[0].shares.at(0).memory_bytes, 9 * GiB);
    EXPECT_EQ(kept[1].gpus[0].busy_percent, std::nullopt);
    EXPECT_EQ(kept[1].gpus[0].memory_used_bytes, std::nullopt);
}

TEST_F(Tidy, ABacklogIsFoldedPieceByPieceWithNothingLost) {
    for (int at = 0; at < 4000; ++at) add_sample(database, sample_at(now - days(4) + at * 7s));
    tidy_after(0s);
    EXPECT_GT(rows_in(database, "samples"), 0);
    tidy_after(1s);
    EXPECT_EQ(rows_in(database, "samples"), 0);
    Seconds sampled{0};
    for (const Frame& frame : frames()) sampled += frame.length;
    EXPECT_EQ(sampled, 4000 * 10s);
}

TEST_F(Tidy, EachKindIsKeptForItsOwnTime) {
    set_sinks(database, {"file"});
    for (const int age : {732, 730, 31, 29, 1}) add_past(now - days(age));
    tidy_after(0s);
    EXPECT_EQ(rows_in(database, "samples"), 1);
    EXPECT_EQ(rows_in(database, "minutes"), 1);
    EXPECT_EQ(rows_in(database, "stretches"), 4);
    EXPECT_EQ(rows_in(database, "owed"), 4);
    EXPECT_EQ(rows_in(database, "events"), 4);
}

TEST_F(Tidy, ExactlyTheTimeUpToTheLastDroppedHolderBecomesAGap) {
    save_recording(database, {1, now - days(800), now});
    close_stretch(database, job_between(1, now - days(790), now - days(740)));
    tidy_after(0s);
    const auto recordings = recordings_between(database, {}, now);
    ASSERT_EQ(recordings.size(), 1U);
    EXPECT_EQ(recordings[0].start, now - days(740));
}

TEST_F(Tidy, UnderTheCapTheOldestGoAndFaultsStay) {
    settings.max_size = 400 * KiB;
    const WallTime first = now - days(1);
    save_recording(database, {1, first, now});
    for (int at = 0; at < 1200; ++at) add_past(first + at * 1min, at % 100 == 0 ? EventKind::hang : EventKind::finding);
    const auto size = [&] { return database.one<std::uint64_t>("PRAGMA page_count").value_or(0) * 512; };
    ASSERT_GT(size(), settings.max_size / 2 + 50 * KiB);
    for (int round = 0; round < 3; ++round) tidy_after(1s);
    EXPECT_LE(size(), settings.max_size / 2);
    EXPECT_EQ(rows_in(database, "events WHERE is_incident"), 12);
    EXPECT_GT(rows_in(database, "stretches"), 200);
    EXPECT_EQ(frames().back().first, first + 1199min);
    EXPECT_EQ(recordings_between(database, {}, now).at(0).start,
              database.one<WallTime>("SELECT min(start) FROM stretches"));
}

TEST_F(Tidy, RecordingsAloneDoNotOutgrowTheCap) {
    settings.max_size = 400 * KiB;
    const std::vector<RecordedGpu> gpus(8, {"0000:03:00.0", 0, 64 * GiB});
    for (int at = 1; at <= 1500; ++at) save_recording(database, {at, now - days(1) + at * 10s, now, {}, gpus});
    for (int round = 0; round < 3; ++round) tidy_after(1s);
    EXPECT_LE(database.one<std::uint64_t>("PRAGMA page_count").value() * 512, settings.max_size / 2);
    EXPECT_EQ(recordings_between(database, {}, now).back().id, 1500);
}

TEST_F(Tidy, AClockSetYearsAheadErasesNothingUntilItHasLastedAWeek) {
    add_past(now - 1h);
    tidy_after(0s);
    now += days(3650);
    for (int hour = 0; hour < 6 * 24; ++hour) tidy_after(1h);
    EXPECT_EQ(frames().size(), 1U);
    EXPECT_EQ(rows_in(database, "stretches") + rows_in(database, "events"), 2);
    for (int hour = 0; hour < 2 * 24; ++hour) tidy_after(1h);
    EXPECT_EQ(rows_in(database, "stretches") + rows_in(database, "events"), 0);
}

TEST_F(Tidy, ARoundedUptimeIsNotTakenForAReboot) {
    uptime = days(400) + Seconds(0.0006);
    add_past(now - days(3));
    settings.keep_samples = Seconds(0);
    tidy_after(0s);
    now += days(3650);
    tidy_after(Seconds(0.0001));
    EXPECT_EQ(rows_in(database, "stretches"), 1);
}

TEST_F(Tidy, ANewStoreDoesNotBelieveAClockThatJumpedBeforeItsFirstTidying) {
    now = std::chrono::system_clock::now();
    const scratch::StateFolder folder;
    EXPECT_TRUE(Store(folder.path, Store::Access::write).write([&](Database& made) {
        add_event(made, {.kind = EventKind::hang, .since = now, .time = now, .is_incident = true});
        tidy(made, settings, now + days(3650), Seconds(0));
        EXPECT_EQ(rows_in(made, "events"), 1);
    }));
}

TEST_F(Tidy, AClockSetBackOverwritesNoSampleAndNoMinute) {
    const WallTime time = now - days(3);
    for (const int recording : {1, 2}) {
        for (int resent = 0; resent < 2; ++resent) add_sample(database, sample_at(time, 50, recording));
    }
    EXPECT_EQ(frames().size(), 2U);
    tidy_after(0s);
    add_sample(database, sample_at(time, 50, 3));
    tidy_after(1h);
    EXPECT_EQ(rows_in(database, "minutes"), 3);
}

} // namespace
} // namespace gpuward::store::upkeep

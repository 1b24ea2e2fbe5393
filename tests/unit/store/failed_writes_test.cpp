// As SQLite tests itself: the Nth write fails, once or from then on, for every N until a run has no failure.
#include <sqlite3.h>

#include <algorithm>

#include "history/batch.hpp"
#include "os/files.hpp"
#include "os/folder.hpp"
#include "store/documents.hpp"
#include "store/readings.hpp"
#include "store/scratch_store.hpp"
#include "store/stretches.hpp"

namespace gpuward::store::failed_writes {
namespace {

struct Disk {
    int error = 0; // 0 while it works
    bool stays_broken = false;
    int first_to_fail = 0, calls = 0, failures = 0;

    bool fails() {
        if (error == 0) return false;
        ++calls;
        if (calls < first_to_fail || (calls > first_to_fail && !stays_broken)) return false;
        ++failures;
        errno = error;
        return true;
    }
};

Disk disk;

} // namespace
} // namespace gpuward::store::failed_writes

// SQLite has no hook for syncing. Leaving the real one out also keeps thousands of runs short.
extern "C" int fdatasync(int) {
    return gpuward::store::failed_writes::disk.fails() ? -1 : 0;
}

extern "C" int fsync(int file) {
    return fdatasync(file);
}

namespace gpuward::store::failed_writes {
namespace {

using namespace std::chrono_literals;
using history::Batch;
using scratch::rows_in;

ssize_t failing_pwrite(int file, const void* bytes, std::size_t size, off_t offset) {
    if (!disk.fails()) return ::pwrite(file, bytes, size, offset);
    // A disk that fails may have taken a part.
    if (disk.failures == 1) std::ignore = ::pwrite(file, bytes, size / 2, offset);
    errno = disk.error;
    return -1;
}

ssize_t failing_write(int file, const void* bytes, std::size_t size) {
    return disk.fails() ? -1 : ::write(file, bytes, size);
}

int failing_ftruncate(int file, off_t size) {
    return disk.fails() ? -1 : ::ftruncate(file, size);
}

class FailedWrites : public ::testing::TestWithParam<std::tuple<int, bool>> {
protected:
    void SetUp() override {
        const auto write_at = reinterpret_cast<sqlite3_syscall_ptr>(failing_pwrite);
        replace("pwrite64", write_at);
        replace("pwrite", write_at);
        replace("write", reinterpret_cast<sqlite3_syscall_ptr>(failing_write));
        replace("ftruncate", reinterpret_cast<sqlite3_syscall_ptr>(failing_ftruncate));
    }

    void TearDown() override {
        disk = {};
        for (const auto& [name, call] : replaced_) files_->xSetSystemCall(files_, name, call);
    }

    /// `run` sets `disk` to the one that it is given when the failures should begin. Returns how many writes it had.
    static int sweep(const std::function<void(const Disk& failing)>& run) {
        for (int number = 1; !HasFailure(); ++number) {
            SCOPED_TRACE(fmt::format("write {} fails", number));
            disk = {};
            run({std::get<0>(GetParam()), std::get<1>(GetParam()), number});
            if (disk.failures > 0) continue;
            RecordProperty("writes", number - 1);
            return number - 1;
        }
        return 0;
    }

private:
    void replace(const char* name, sqlite3_syscall_ptr call) {
        const sqlite3_syscall_ptr old = files_->xGetSystemCall(files_, name);
        if (old == nullptr) return;
        replaced_.emplace_back(name, old);
        files_->xSetSystemCall(files_, name, call);
    }

    sqlite3_vfs* files_ = sqlite3_vfs_find(nullptr);
    std::vector<std::pair<const char*, sqlite3_syscall_ptr>> replaced_;
};

constexpr int samples_in_a_batch = 12;

/// Three days ago, so that the samples are folded as they come. Each batch ends a job and begins the next.
std::vector<Batch> monitors_batches() {
    const WallTime start = std::chrono::floor<std::chrono::minutes>(std::chrono::system_clock::now() - 72h);
    const auto job = [&](int number, std::chrono::seconds length) {
        return scratch::job_between(number, start + number * 2min, start + number * 2min + length);
    };
    std::vector<Batch> batches;
    for (int number = 0; number < 3; ++number) {
        Batch batch{.sinks = {"file"}, .sinks_to_fill = {"file"}, .takes_over = number == 0, .is_last = number == 2};
        batch.settings.keep_samples = Seconds(0);
        const WallTime first = start + number * 2min;
        for (int at = 0; at < samples_in_a_batch; ++at) batch.frames.push_back(scratch::sample_at(first + at * 10s));
        batch.recordings = {{1, start, batch.frames.back().first, Seconds(30), {{"0000:03:00.0"}}}};
        batch.open = {job(number, 60s)};
        if (number > 0) batch.closed = {job(number - 1, 110s)};
        if (number > 1) batch.delivered = {{"file", job(0, 0s).id}};
        batch.events = {{.kind = EventKind::hang, .since = first, .time = first, .is_incident = true}};
        batch.events[0].source = std::to_string(number);
        batches.push_back(std::move(batch));
    }
    return batches;
}

void expect_whole(Database& database) {
    EXPECT_EQ(database.one<std::string>("PRAGMA integrity_check"), "ok");
    EXPECT_EQ(database.one<std::string>("PRAGMA journal_mode"), "wal");
}

/// The store has exactly the first `count` batches.
void expect_batches(Database& database, std::int64_t count) {
    expect_whole(database);
    Seconds sampled{0};
    visit_frames(database, {}, WallTime::max(), [&](const Frame& frame) { sampled += frame.length; });
    EXPECT_EQ(sampled.count(), count * samples_in_a_batch * 10);
    EXPECT_EQ(rows_in(database, "samples"), 0);
    EXPECT_EQ(database.one<std::int64_t>("SELECT total(count) FROM events"), count);
    EXPECT_EQ(rows_in(database, "open_stretches"), std::min<std::int64_t>(count, 1));
    EXPECT_EQ(database.one<double>("SELECT total(gpu_ms) / 1000 FROM stretches"),
              110 * std::max<std::int64_t>(count - 1, 0));
    EXPECT_EQ(rows_in(database, "owed"), count > 1 ? 1 : 0);
}

void look_at(const std::string& folder, const Store::Work& look) {
    const auto read = Store(folder, Store::Access::write).read(look);
    EXPECT_TRUE(read) << read.error().message;
    for (const auto& file : std::filesystem::directory_iterator(folder))
        EXPECT_EQ(file.path().string().find("damaged"), std::string::npos) << file.path();
}

TEST_P(FailedWrites, AMonitorThatTriesAgainLosesAndDoublesNothing) {
    const std::vector<Batch> batches = monitors_batches();
    const int writes = sweep([&](const Disk& failing) {
        const scratch::StateFolder folder;
        history::BatchWriter writer(folder.path);
        disk = failing;
        for (const Batch& batch : batches) {
            for (int tries = 1; !writer.write(batch); ++tries) {
                ASSERT_LE(tries, 2) << "it fails on a disk that works";
                if (tries == 2) disk.error = 0;
            }
        }
        disk.error = 0;
        look_at(folder.path, [&](Database& database) { expect_batches(database, std::ssize(batches)); });
    });
    EXPECT_GT(writes, 100);
}

TEST_P(FailedWrites, AMonitorThatGivesUpLeavesWholeBatches) {
    const std::vector<Batch> batches = monitors_batches();
    const int writes = sweep([&](const Disk& failing) {
        const scratch::StateFolder folder;
        std::int64_t answered = 0;
        {
            history::BatchWriter writer(folder.path);
            disk = failing;
            while (answered < std::ssize(batches) && writer.write(batches[answered])) ++answered;
        }
        disk.error = 0;
        look_at(folder.path, [&](Database& database) {
            // A commit that reported a failure may still have reached the disk.
            const std::int64_t stored = rows_in(database, "events");
            EXPECT_TRUE(stored == answered || stored == answered + 1) << stored << " of " << answered;
            expect_batches(database, stored);
        });
    });
    EXPECT_GT(writes, 100);
}

TEST_P(FailedWrites, ADamagedStoreMakesWayOnlyForOneThatKnowsOfIt) {
    const int writes = sweep([&](const Disk& failing) {
        const scratch::StateFolder folder;
        const std::string garbage(5000, 'x');
        ASSERT_TRUE(os::replace_file(folder.path + "/history.db", garbage));
        Store store(folder.path, Store::Access::write);
        std::string kept_as;
        const auto ask = [&](Database& database) { kept_as = get_document(database, set_aside_document).value_or(""); };
        disk = failing;
        EXPECT_FALSE(store.write(ask));
        disk.error = 0;
        if (!store.write(ask)) {
            ASSERT_TRUE(store.write(ask));
        }
        EXPECT_EQ(os::Folder::machine().read(kept_as.substr(1)), garbage);
        EXPECT_TRUE(store.read(expect_whole));
    });
    EXPECT_GT(writes, 10);
}

INSTANTIATE_TEST_SUITE_P(, FailedWrites, ::testing::Combine(::testing::Values(ENOSPC, EIO), ::testing::Bool()));

TEST(Batches, OneWhoseAnswerWasLostChangesNothingWhenItIsSentAgain) {
    const scratch::StateFolder folder;
    history::BatchWriter writer(folder.path);
    std::int64_t count = 0;
    for (const Batch& batch : monitors_batches()) {
        ASSERT_TRUE(writer.write(batch));
        ASSERT_TRUE(writer.write(batch));
        look_at(folder.path, [&](Database& database) { expect_batches(database, ++count); });
    }
}

TEST(Batches, OnlyOneWriterRecordsEvenAfterTheFolderWasEmptied) {
    const scratch::StateFolder folder;
    history::BatchWriter first(folder.path), second(folder.path);
    ASSERT_TRUE(first.write({})->records);
    std::filesystem::remove_all(folder.path);
    EXPECT_TRUE(second.write({})->records);
    EXPECT_FALSE(first.write({})->records);
}

} // namespace
} // namespace gpuward::store::failed_writes

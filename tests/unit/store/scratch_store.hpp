#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "model/recording.hpp"
#include "model/stretch.hpp"
#include "store/store.hpp"

namespace gpuward::store::scratch {

/// A state folder that goes with the test.
struct StateFolder {
    std::string path = ::testing::TempDir() + "gpuward-XXXXXX";

    StateFolder() { EXPECT_NE(::mkdtemp(path.data()), nullptr); }
    StateFolder(const StateFolder&) = delete;
    StateFolder& operator=(const StateFolder&) = delete;
    ~StateFolder() { std::filesystem::remove_all(path); }
};

inline std::int64_t rows_in(Database& database, std::string_view table) {
    return database.one<std::int64_t>(fmt::format("SELECT count(*) FROM {}", table)).value_or(-1);
}

inline Frame sample_at(WallTime time, double busy_percent = 50, std::int64_t recording = 1) {
    return {recording, time, time, Seconds(10), {{busy_percent, 0, 0, 300, GiB}}, {{7, 0, GiB}}};
}

inline Stretch job_between(int number, WallTime start, WallTime end) {
    Stretch job{.id = unix_milliseconds(start) * 1000 + number % 1000, .start = start, .end = end, .gone_by = end};
    job.owner.slurm_job = std::to_string(number);
    job.users = {"alice"};
    job.holds = {{"0000:03:00.0", start, end}};
    job.duration_s = job.gpu_seconds = Seconds(end - start).count();
    return job;
}

} // namespace gpuward::store::scratch

#include "timeline/history.hpp"

#include <gtest/gtest.h>

#include "generators.hpp"
#include "timeline/meters.hpp"

namespace gpuward::timeline {
namespace {

TEST(History, HoldsTheLastValuesOfEachDeviceWithGapsWhereItHadNone) {
    EXPECT_TRUE(rc::check([] {
        const int length = any_within(1, 8);
        History history(length);
        std::map<std::string, Series> expected{{"a", {}}, {"b", {}}};
        for (int sample = 0, samples = any_within(1, 30); sample < samples; ++sample) {
            History::DeviceValues values;
            for (auto& [id, series] : expected) {
                const int state = any_within(0, 2); // absent, unread or read
                series.push_back(state == 2 ? std::optional<float>(any_within(0, 100)) : std::nullopt);
                if (state > 0) values[id] = {series.back()};
                if (sample >= length) series.pop_front();
            }
            history.add(WallTime(std::chrono::seconds(sample)), values);
            RC_ASSERT(history.times().front() == WallTime(std::chrono::seconds(std::max(0, sample + 1 - length))));
            for (const auto& [id, series] : expected) {
                const bool is_kept = values.contains(id) || series != Series(history.times().size());
                RC_ASSERT(history.devices().contains(id) == is_kept);
                if (is_kept) RC_ASSERT(history.devices().at(id) == std::vector{series});
            }
        }
    }));
}

TEST(CpuMeter, NeedsTwoReadingsOfOneProcessThatAreFarEnoughApart) {
    CpuMeter meter;
    Process process;
    process.pid = 5;
    const auto percent_at = [&](std::uint64_t start_ticks, double age_s, double cpu_time_s) {
        process.start_ticks = start_ticks;
        process.age_s = age_s;
        process.cpu_time_s = cpu_time_s;
        meter.add({process});
        return meter.percent(process);
    };
    EXPECT_EQ(percent_at(1, 10, 4), std::nullopt);
    EXPECT_EQ(percent_at(1, 10.1, 4.1), std::nullopt);
    EXPECT_EQ(percent_at(1, 12, 5), 50);
    EXPECT_EQ(percent_at(2, 20, 9), std::nullopt);
}

} // namespace
} // namespace gpuward::timeline

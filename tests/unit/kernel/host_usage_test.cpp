#include "kernel/host_usage.hpp"

#include <gtest/gtest.h>

namespace gpuward::kernel {
namespace {

TEST(HostUsage, MemoryThatTheKernelCanGiveBackIsNotUsed) {
    const std::string_view meminfo =
        "MemTotal:       1000 kB\nMemFree:  10 kB\nMemAvailable:    600 kB\nSwapTotal: 50 kB\nSwapFree: 45 kB\n";
    EXPECT_EQ(parse_memory_usage(meminfo)->total_bytes, 1'024'000U);
    EXPECT_EQ(parse_memory_usage(meminfo)->used_bytes, 409'600U);
    EXPECT_EQ(parse_swap_usage(meminfo)->used_bytes, 5120U);
    EXPECT_FALSE(parse_memory_usage("MemTotal: 1000 kB\nMemFree: 10 kB\n"));
    EXPECT_FALSE(parse_memory_usage("MemTotal: 1 kB\nMemAvailable: 2 kB\n"));
}

TEST(HostUsage, WaitingIsIdleAndGuestsCountOnce) {
    const auto time = parse_processor_time("cpu  1 2 4 800 100 8 16 32 1 1\ncpu0 1 2 4 800 100 8 16 32 1 1\n");
    EXPECT_EQ(time->busy_ticks, 63U);
    EXPECT_EQ(time->total_ticks, 963U);
    EXPECT_FALSE(parse_processor_time("cpu  1 2 4"));
    EXPECT_EQ(parse_load_average("12.25 3.00 1.00 2/900 4000\n"), 12.25);
    EXPECT_FALSE(parse_load_average(""));
}

} // namespace
} // namespace gpuward::kernel

#include "actions/audit/newcomers.hpp"

#include <gtest/gtest.h>

namespace gpuward::audit {
namespace {

Process with_host_pid(int pid) {
    Process process;
    process.pid = pid;
    return process;
}

TEST(Newcomers, APidThatLeftAndCameBackIsOne) {
    Newcomers newcomers(Snapshot{.processes = {with_host_pid(100)}});
    EXPECT_FALSE(newcomers.includes(with_host_pid(100)));
    EXPECT_TRUE(newcomers.includes(with_host_pid(200)));
    newcomers.update(Snapshot{});
    EXPECT_TRUE(newcomers.includes(with_host_pid(100)));
}

TEST(Newcomers, AListThatMayBeShortShowsNoDeparture) {
    Newcomers newcomers(Snapshot{.processes = {with_host_pid(100)}});
    newcomers.update(Snapshot{.processes_complete = false});
    EXPECT_FALSE(newcomers.includes(with_host_pid(100)));
}

} // namespace
} // namespace gpuward::audit

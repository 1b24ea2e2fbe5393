#include "os/supervisor.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>

namespace gpuward::os {
namespace {

TEST(Supervisor, KeepsItsPidUntilItsResultIsTakenEvenIfSigchldWasIgnored) {
    std::signal(SIGCHLD, SIG_IGN);
    auto supervisor = Supervisor::start({{"/bin/true"}});
    ASSERT_TRUE(supervisor);
    siginfo_t ended{};
    EXPECT_EQ(::waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT), 0);
    std::optional<LaunchResult> result;
    while (!result) result = supervisor->receive();
    ASSERT_TRUE(*result);
    EXPECT_TRUE((*result)->succeeded());
}

} // namespace
} // namespace gpuward::os

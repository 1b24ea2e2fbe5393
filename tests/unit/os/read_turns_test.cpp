#include "os/read_turns.hpp"

#include <gtest/gtest.h>

#include <filesystem>
#include <future>
#include <thread>

namespace gpuward::os {
namespace {

/// Each of the two has its own mapping, as two commands would.
class ReadTurnsTest : public testing::Test {
protected:
    void SetUp() override {
        ASSERT_NE(::mkdtemp(root.data()), nullptr);
        for (const char* folder : {"/run", "/dev/shm"}) std::filesystem::create_directories(root + folder);
        first = ReadTurns::open(root);
        second = ReadTurns::open(root);
        ASSERT_TRUE(first && second);
    }
    void TearDown() override { std::filesystem::remove_all(root); }

    std::future<bool> second_gets_turn(const std::string& name) {
        return std::async(std::launch::async, [this, name] { return second->take(name) != nullptr; });
    }

    std::string root = testing::TempDir() + "turnsXXXXXX";
    std::shared_ptr<ReadTurns> first, second;
};

TEST_F(ReadTurnsTest, AHolderThatIsNeverVouchedForIsPassedOver) {
    const auto frozen = first->take("gpu");
    ASSERT_TRUE(frozen);
    EXPECT_TRUE(second_gets_turn("gpu").get());
}

TEST_F(ReadTurnsTest, AVouchedTurnKeepsOnlyThoseWaitingWhoWantTheSameName) {
    auto stuck = first->take("gpu");
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    first->vouch_for_slow_reads();
    auto waiter = second_gets_turn("gpu");
    for (int other = 0; other < 2000; ++other) EXPECT_TRUE(second->take(std::to_string(other))); // some share its slot
    EXPECT_EQ(waiter.wait_for(std::chrono::milliseconds(400)), std::future_status::timeout);
    stuck.reset();
    EXPECT_EQ(waiter.wait_for(std::chrono::minutes(1)), std::future_status::ready);
}

} // namespace
} // namespace gpuward::os

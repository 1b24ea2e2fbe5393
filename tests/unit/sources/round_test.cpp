#include "sources/round.hpp"

#include <gtest/gtest.h>

#include <future>

#include "os/memory_file_system.hpp"
#include "os/task_pool.hpp"

namespace gpuward::sources {
namespace {

/// In each test one task hangs until it is released, which happens in time only if nothing waits for that task.
class RoundWithAHungTask : public ::testing::Test {
protected:
    std::shared_ptr<Round> begin(const Request& request) {
        return std::make_shared<Round>(pool, os::Folder::top_of(std::make_shared<os::MemoryFileSystem>()), request);
    }

    os::TaskPool pool;
    std::shared_ptr<std::promise<void>> release = std::make_shared<std::promise<void>>();
    std::shared_future<void> released = release->get_future().share();
};

TEST_F(RoundWithAHungTask, AFollowUpRunsAndItsTasksAreWaitedFor) {
    const auto round = begin({.timeout = Seconds(300)});
    round->run("hung", [until = released](Round& running) {
        until.wait();
        running.note("released");
    });
    bool started = false;
    round->follow_up([&](Round& running) {
        if (!std::exchange(started, true)) running.run("later", [hung = release](Round&) { hung->set_value(); });
    });
    EXPECT_EQ(round->finish().notes, std::vector<std::string>{"released"});
}

TEST_F(RoundWithAHungTask, ATaskThatIsWantedOnlyIfQuickDoesNotGetTheWholeTimeout) {
    const auto round = begin({.timeout = Seconds(10)});
    round->run_if_quick("slow", [until = released](Round& running) {
        until.wait_for(Seconds(9));
        running.note("slow");
    });
    round->run_if_quick("quick", [](Round& running) { running.note("quick"); });
    EXPECT_EQ(round->finish().notes, std::vector<std::string>{"quick"});
    release->set_value();
}

TEST_F(RoundWithAHungTask, WhileTheListIsIncompleteSelectorsAreNotAppliedAndEveryGpuIsRead) {
    const auto round = begin({.needs = Needs::power, .timeout = Seconds(4), .gpus = "0"});
    const auto add_device = [&](std::uint8_t bus, bool is_slow) {
        const auto read = [is_slow, until = released, slow = release](Round& running, const GpuNeeds& needs,
                                                                      std::vector<Gpu>& gpus, const auto&) {
            if (is_slow) running.while_starting([&] { until.wait(); });
            if (!wants_any(needs.of_device(gpus), Needs::power)) return;
            gpus.front().power_w = 100.0;
            if (!is_slow) slow->set_value();
        };
        round->read_device({Gpu{GpuIdentity{.pci = PciAddress{0, bus}}}}, read);
    };
    add_device(1, true);
    add_device(2, false);
    const Snapshot snapshot = round->finish();
    ASSERT_EQ(snapshot.gpus.size(), 2U);
    for (const Gpu& gpu : snapshot.gpus) EXPECT_EQ(gpu.power_w, Reading(100.0));
}

} // namespace
} // namespace gpuward::sources

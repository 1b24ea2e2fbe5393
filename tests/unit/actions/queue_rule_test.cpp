#include "actions/pin/queue_rule.hpp"

#include <gmock/gmock.h>

#include <list>
#include <random>

namespace gpuward::pin {
namespace {

constexpr int lab_gpus = 8;
constexpr std::uint64_t lab_memory = 64 * GiB;
constexpr int for_ever = 1'000'000;

/// Times are in minutes.
struct LabRun {
    Want want;
    int length = 0;
    int arrived = 0;
    std::optional<int> started{};
    Gpus gpus{};
};

/// A node whose runs obey the queue's rule, one minute at a time.
class Lab {
public:
    Lab() {
        for (int index = 0; index < lab_gpus; ++index) {
            Gpu& gpu = snapshot_.gpus.emplace_back();
            gpu.index = index;
            gpu.pci = PciAddress{.bus = static_cast<std::uint8_t>(index)};
        }
    }

    const LabRun& submit(std::size_t count, int length, std::optional<std::uint64_t> shared_bytes = {}) {
        runs_.push_back({{all_indexes(snapshot_), count, shared_bytes, shared_bytes.has_value()}, length, now});
        waiting.push_back(&runs_.back());
        return runs_.back();
    }

    void step() {
        std::erase_if(running_, [&](const LabRun* run) { return now >= run->started.value_or(0) + run->length; });
        Offers offers = present_offers();
        std::size_t place = 0;
        for (LabRun* run : waiting) {
            const Turn turn = plan_turn(run->want, std::chrono::minutes(now - run->arrived), snapshot_, offers);
            apply_turn(turn, run->want, ++place, offers);
            if (turn.kind != Turn::Kind::starts) continue;
            run->started = now;
            run->gpus = turn.gpus;
            running_.push_back(run);
        }
        std::erase_if(waiting, [](const LabRun* run) { return run->started.has_value(); });
        for (const Offer& offer : present_offers()) {
            std::uint64_t promised = 0;
            for (const Tenant& lease : offer.leases) promised += lease.bytes;
            EXPECT_LE(promised, lab_memory);
            idle_gpu_minutes += offer.leases.empty() ? 1 : 0;
        }
        ++now;
    }

    int now = 0;
    int idle_gpu_minutes = 0;
    std::vector<LabRun*> waiting;

private:
    /// A run that does not share uses all of the memory.
    Offers present_offers() const {
        Offers offers;
        offers.reserve(lab_gpus);
        for (int gpu = 0; gpu < lab_gpus; ++gpu)
            offers.push_back({.pool = gpu, .capacity = lab_memory, .room = lab_memory});
        for (const LabRun* run : running_) {
            const std::uint64_t bytes = run->want.min_free_bytes.value_or(lab_memory);
            for (const int gpu : run->gpus) {
                offers[gpu].leases.push_back(
                    {0, run->want.share, std::chrono::minutes(now - run->started.value_or(0)), bytes, bytes});
                *offers[gpu].room -= std::min(*offers[gpu].room, bytes);
            }
        }
        return offers;
    }

    Snapshot snapshot_;
    std::list<LabRun> runs_;
    std::vector<LabRun*> running_;
};

class QueueRule : public testing::TestWithParam<unsigned> {
protected:
    static constexpr int longest_job = 30;

    int up_to(int most) { return static_cast<int>(random_() % most) + 1; }

    /// There is always more small work than the node can take.
    void run_under_load(int minutes) {
        for (const int end = lab.now + minutes; lab.now < end; lab.step()) {
            while (lab.waiting.size() < 10) {
                const bool shares = GetParam() % 2 == 1 && up_to(2) == 1;
                lab.submit(1, up_to(longest_job), shares ? std::optional(up_to(30) * GiB) : std::nullopt);
            }
        }
    }

    Lab lab;

private:
    std::mt19937 random_{GetParam()};
};

TEST_P(QueueRule, ALargeRequestStartsWithinThreeOfTheLongestJobs) {
    run_under_load(up_to(60));
    // The bound is for the first in the queue.
    lab.waiting.clear();
    const LabRun& large = GetParam() % 4 == 1 ? lab.submit(up_to(lab_gpus), 5, 60 * GiB) : lab.submit(4 + up_to(4), 5);
    run_under_load(3 * longest_job + 2);
    EXPECT_TRUE(large.started);
}

TEST_P(QueueRule, ANotebookThatNeverEndsIdlesNoOtherGpuForLong) {
    const LabRun& notebook = lab.submit(1, for_ever);
    lab.step();
    const LabRun& large = lab.submit(lab_gpus, 5);
    run_under_load(200);
    EXPECT_TRUE(notebook.started && !large.started);
    EXPECT_LE(lab.idle_gpu_minutes, 2 * lab_gpus);
}

TEST_P(QueueRule, NorDoesOneThatWentAheadOfTheLargeRequest) {
    const int first_notebook = 10 + up_to(40), second_notebook = 3 + up_to(6);
    lab.submit(1, first_notebook);
    lab.step();
    const LabRun& large = lab.submit(lab_gpus, 5);
    while (lab.now < second_notebook) lab.step();
    const LabRun& notebook = lab.submit(1, for_ever);
    run_under_load(2 * first_notebook);
    const int idle_before = lab.idle_gpu_minutes;
    run_under_load(200);
    EXPECT_TRUE(notebook.started && !large.started);
    EXPECT_EQ(lab.idle_gpu_minutes, idle_before);
}

TEST_P(QueueRule, EveryRunOfAMixedCrowdIsServed) {
    std::vector<const LabRun*> runs;
    for (; runs.size() < 60; lab.step()) {
        const auto bytes = up_to(2) == 1 ? std::optional(up_to(64) * GiB) : std::nullopt;
        runs.push_back(&lab.submit(up_to(3) == 1 ? up_to(lab_gpus) : 1, up_to(longest_job), bytes));
    }
    // Even one at a time they would be done by then.
    while (!lab.waiting.empty() && lab.now < 60 * (longest_job + 1)) lab.step();
    EXPECT_THAT(lab.waiting, testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Seeds, QueueRule, testing::Range(0U, 12U));

TEST(QueueOrder, AmongShortJobsNobodyPassesALargeRequest) {
    Lab lab;
    lab.submit(1, 1);
    const LabRun& large = lab.submit(lab_gpus, 1);
    const LabRun& small = lab.submit(1, 1);
    while (!lab.waiting.empty()) lab.step();
    EXPECT_EQ(large.started, 1);
    EXPECT_EQ(small.started, 2);
}

} // namespace
} // namespace gpuward::pin

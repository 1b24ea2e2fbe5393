#include "timeline/sampler.hpp"

#include <gtest/gtest.h>

#include "generators.hpp"

namespace gpuward::timeline {
namespace {

using std::chrono::milliseconds;

constexpr Needs sampled_slowly = Needs::name | Needs::ecc | Needs::energy;

/// A node and a clock that move only when a test or a read moves them.
struct ScriptedNode {
    std::vector<Gpu> gpus = std::vector<Gpu>(2);
    std::vector<Process> processes;
    Clock::time_point now{};
    Clock::duration read_time{};
    bool fails = false;
    bool stalls_on_slow_readings = false;
    int full_reads = 0;

    ScriptedNode() {
        for (std::uint8_t bus : {0, 1}) {
            gpus[bus].pci = PciAddress{.bus = bus};
            gpus[bus].name = std::string("MI210");
            gpus[bus].ecc_uncorrectable = 0;
            gpus[bus].energy_j = 500.0;
        }
    }

    Result<Snapshot> read(const sources::Request& request) {
        now += read_time;
        if (fails) return fail("no answer");
        const bool is_full = wants_any(request.needs, sampled_slowly);
        full_reads += is_full ? 1 : 0;
        Snapshot snapshot;
        snapshot.processes = processes;
        for (const Gpu& truth : gpus) {
            Gpu& gpu = snapshot.gpus.emplace_back();
            gpu.index = static_cast<int>(snapshot.gpus.size()) - 1;
            gpu.pci = truth.pci;
            gpu.partition = truth.partition;
            gpu.state = is_full && stalls_on_slow_readings ? GpuState::unresponsive : truth.state;
            if (gpu.state != GpuState::active) continue;
            gpu.busy_percent = truth.busy_percent;
            if (!is_full) continue;
            gpu.name = truth.name;
            gpu.ecc_uncorrectable = truth.ecc_uncorrectable;
            gpu.energy_j = truth.energy_j;
        }
        return snapshot;
    }

    static SamplingPlan plan() {
        return {.request = {.needs = Needs::busy | sampled_slowly},
                .interval = Seconds{1},
                .slow_needs = sampled_slowly,
                .slow_interval = Seconds{60}};
    }

    Sampler sampler(std::string selectors = {}) {
        return {[this](const sources::Request& request) { return read(request); }, [this] { return now; }, plan(),
                std::move(selectors)};
    }

    Wake sleep_until(Deadline due) {
        now = std::max(now, due);
        return Wake::due;
    }
};

TEST(Sampler, TakesOrSkipsExactlyOneSampleInEachInterval) {
    EXPECT_TRUE(rc::check([] {
        ScriptedNode node;
        Sampler sampler = node.sampler();
        std::int64_t taken = 0;
        Clock::time_point idle_since{};
        const auto consume = [&](const Result<Sample>& sample) {
            const auto interval = sample->taken.time_since_epoch() / std::chrono::seconds(1);
            RC_ASSERT(interval == taken++ + static_cast<std::int64_t>(sampler.skipped()));
            RC_ASSERT(sample->taken == std::max(idle_since, Deadline(std::chrono::seconds(interval))));
            RC_ASSERT(sample->duration == Seconds(node.read_time));
            idle_since = node.now;
            node.read_time = milliseconds(any_within(0, 1) == 0 ? any_within(0, 999) : any_within(0, 5000));
            return taken < 30;
        };
        RC_ASSERT(sampler.run([&](Deadline due) { return node.sleep_until(due); }, consume).has_value());
        RC_ASSERT(taken == 30);
    }));
}

TEST(Sampler, AnEarlyWakeTakesNoSampleAndTheLastSampleIsFull) {
    ScriptedNode node;
    Sampler sampler = node.sampler();
    const std::vector wakes{Wake::due, Wake::early, Wake::due, Wake::last};
    std::vector<Seconds> dues;
    std::vector<bool> were_full;
    const auto wait = [&](Deadline due) {
        const Wake wake = wakes.at(dues.size());
        dues.emplace_back(due.time_since_epoch());
        wake == Wake::early ? sampler.set_interval(Seconds{5}) : void(node.now = due);
        return wake;
    };
    EXPECT_TRUE(sampler.run(wait, [&](const Result<Sample>& sample) {
        were_full.push_back(sample->is_full);
        return true;
    }));
    EXPECT_EQ(dues, (std::vector{Seconds{0}, Seconds{1}, Seconds{5}, Seconds{10}}));
    EXPECT_EQ(were_full, (std::vector{true, false, true}));
}

TEST(Sampler, LeavesItToTheConsumerWhetherAFailedSampleEndsTheRun) {
    ScriptedNode node;
    node.fails = true;
    int failures = 0;
    const auto ran = node.sampler().run([&](Deadline due) { return node.sleep_until(due); },
                                        [&](const Result<Sample>& sample) -> Result<bool> {
                                            return ++failures < 3 ? Result<bool>(true) : pass_on(sample);
                                        });
    ASSERT_FALSE(ran);
    EXPECT_EQ(ran.error().message, "no answer");
    EXPECT_EQ(failures, 3);
}

TEST(Sampler, CarriesSteadyReadingsOverUntilTheirTurnButNeverAnEnergyCounter) {
    ScriptedNode node;
    Sampler sampler = node.sampler();
    EXPECT_EQ(sampler.take()->snapshot().gpus[0].energy_j, Reading(500.0));
    node.gpus[0].ecc_uncorrectable = 2;
    node.gpus[0].busy_percent = 57.0;
    node.now += std::chrono::seconds(59);
    const Gpu between = sampler.take()->snapshot().gpus[0];
    EXPECT_EQ(between.busy_percent, Reading(57.0));
    EXPECT_EQ(between.ecc_uncorrectable, Gpu::Count(0));
    EXPECT_FALSE(between.energy_j);
    node.now += milliseconds(999);
    EXPECT_EQ(sampler.take()->snapshot().gpus[0].ecc_uncorrectable, Gpu::Count(2));
}

TEST(Sampler, ASilentGpuKeepsOnlyItsNameAndIsReadAfreshOnItsReturn) {
    ScriptedNode node;
    Sampler sampler = node.sampler();
    ASSERT_TRUE(sampler.take());
    node.gpus[1].state = GpuState::unresponsive;
    for (const bool is_full : {false, true}) {
        if (is_full) sampler.make_next_full();
        const Gpu silent = sampler.take()->snapshot().gpus[1];
        EXPECT_EQ(silent.name, node.gpus[1].name);
        EXPECT_FALSE(silent.ecc_uncorrectable);
    }
    node.gpus[1].state = GpuState::active;
    node.gpus[1].ecc_uncorrectable = 3;
    EXPECT_EQ(sampler.take()->snapshot().gpus[1].ecc_uncorrectable, Gpu::Count(3));
}

TEST(Sampler, AGpuThatStallsOnlyOnSlowReadingsIsNotStalledAtEverySample) {
    ScriptedNode node;
    node.stalls_on_slow_readings = true;
    Sampler sampler = node.sampler();
    for (int sample = 0; sample < 10; ++sample) ASSERT_TRUE(sampler.take());
    EXPECT_EQ(node.full_reads, 2);
    EXPECT_EQ(sampler.take()->snapshot().gpus[0].state, GpuState::active);
}

TEST(Sampler, TheSelectionStaysOnItsGpuWhenIndexesShift) {
    ScriptedNode node;
    Sampler sampler = node.sampler("1");
    EXPECT_EQ(sampler.take()->gpus, std::vector{1});
    node.gpus.erase(node.gpus.begin());
    EXPECT_EQ(sampler.take()->gpus, std::vector{0});
}

TEST(Sampler, TheSelectionTakesAllOfADeviceThatIsPartitionedAnew) {
    ScriptedNode node;
    const auto split_first_into = [&, whole = node.gpus](int partitions) {
        node.gpus = whole;
        node.gpus.insert(node.gpus.begin(), partitions - 1, whole[0]);
        for (int number = 0; partitions > 1 && number < partitions; ++number) node.gpus[number].partition = number;
    };
    split_first_into(4);
    Sampler sampler = node.sampler("2-3");
    EXPECT_EQ(sampler.take()->gpus, (std::vector{2, 3}));
    split_first_into(1);
    EXPECT_EQ(sampler.take()->gpus, std::vector{0});
    split_first_into(2);
    EXPECT_EQ(sampler.take()->gpus, (std::vector{0, 1}));
    split_first_into(4);
    EXPECT_EQ(sampler.take()->gpus, (std::vector{2, 3}));
}

TEST(Sampler, SelectsNothingAndSaysWhyUntilItsGpuAppears) {
    ScriptedNode node;
    const Gpu late = node.gpus.back();
    node.gpus.pop_back();
    Sampler sampler = node.sampler("1");
    const Sample before = *sampler.take();
    EXPECT_TRUE(before.gpus.empty());
    EXPECT_TRUE(before.selection_error);
    node.gpus.push_back(late);
    EXPECT_EQ(sampler.take()->gpus, std::vector{1});
}

TEST(Sampler, BelievesAJobInsideAContainerOnlyWhereThePlanSaysSo) {
    ScriptedNode node;
    node.processes.emplace_back().inner_work = InnerWork{.slurm_job = "7"};
    Sampler sampler = node.sampler();
    EXPECT_EQ(sampler.take()->snapshot().processes[0].owner.slurm_job, "");
    SamplingPlan plan = ScriptedNode::plan();
    plan.trusts_containers = true;
    sampler.set_plan(plan);
    EXPECT_EQ(sampler.take()->snapshot().processes[0].owner.slurm_job, "7");
}

} // namespace
} // namespace gpuward::timeline

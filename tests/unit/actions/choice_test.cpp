#include "actions/pin/choice.hpp"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <set>

namespace gpuward::pin {
namespace {

/// GPUs with their standing, and a demand for some of them.
struct ChoiceCase {
    Snapshot snapshot;
    Offers offers;
    Want demand;

    Gpu& add(std::uint64_t hive, const std::string& model = "A") {
        Gpu& gpu = snapshot.gpus.emplace_back();
        gpu.index = static_cast<int>(snapshot.gpus.size()) - 1;
        gpu.pci = PciAddress{.bus = static_cast<std::uint8_t>(gpu.index)};
        gpu.name = model;
        gpu.hive_id = hive;
        offers.push_back({.pool = gpu.index});
        demand.candidates.push_back(gpu.index);
        return gpu;
    }

    std::optional<Gpus> chosen(std::size_t count) {
        demand.count = count;
        return choose(demand, snapshot, offers);
    }

    bool is_usable(int gpu) const {
        return std::ranges::count(demand.candidates, gpu) > 0 && !offers[gpu].unfit &&
               (demand.share || (offers[gpu].leases.empty() && !offers[gpu].not_idle));
    }

    bool is_free(int gpu) const { return is_usable(gpu) && !offers[gpu].not_idle && offers[gpu].leases.empty(); }

    /// The most GPUs that pass `test` and have the same key.
    template <class Key>
    std::size_t largest_group(bool (ChoiceCase::*test)(int) const, Key key) const {
        std::map<std::string, std::size_t> sizes;
        std::size_t largest = 0;
        for (const Gpu& gpu : snapshot.gpus) {
            if ((this->*test)(gpu.index)) largest = std::max(largest, ++sizes[key(gpu)]);
        }
        return largest;
    }
};

ChoiceCase any_choice_case() {
    const auto below = [](int end) { return *rc::gen::resize(100, rc::gen::inRange(0, end)); };
    ChoiceCase each;
    each.demand.share = below(3) == 0;
    for (int count = below(17); count > 0; --count) {
        Gpu& gpu = each.add(below(3), below(4) == 0 ? "B" : "A");
        gpu.numa_node = below(2);
        if (below(4) == 0) each.offers.back().not_idle = "in use";
        if (below(6) == 0) each.offers.back().unfit = "too hot";
        if (below(6) == 0) each.offers.back().leases.push_back({.is_shared = below(2) == 0});
        if (below(8) == 0) each.demand.candidates.pop_back();
    }
    each.demand.count = 1 + below(5);
    return each;
}

TEST(Choice, GivesUsableGpusOfOneModelWheneverThereAreEnough) {
    EXPECT_TRUE(rc::check([] {
        ChoiceCase each = any_choice_case();
        const std::size_t count = *each.demand.count;
        const auto chosen = each.chosen(count);
        RC_ASSERT(chosen.has_value() == (each.largest_group(&ChoiceCase::is_usable, model_of) >= count));
        if (!chosen) return;
        RC_ASSERT(std::set(chosen->begin(), chosen->end()).size() == count && chosen->size() == count);
        for (const int gpu : *chosen) {
            RC_ASSERT(each.is_usable(gpu));
            RC_ASSERT(model_of(each.snapshot.gpus[gpu]) == model_of(each.snapshot.gpus[chosen->front()]));
        }
    }));
}

TEST(Choice, TakesFreeGpusOfOneHiveWheneverThereAreEnough) {
    EXPECT_TRUE(rc::check([] {
        ChoiceCase each = any_choice_case();
        const std::size_t count = *each.demand.count;
        const auto hive = [](const Gpu& gpu) { return model_of(gpu) + std::to_string(*gpu.hive_id); };
        const Gpus chosen = each.chosen(count).value_or(Gpus());
        for (const int gpu : chosen) {
            if (each.largest_group(&ChoiceCase::is_free, model_of) >= count) RC_ASSERT(each.is_free(gpu));
            if (each.largest_group(&ChoiceCase::is_free, hive) >= count)
                RC_ASSERT(hive(each.snapshot.gpus[gpu]) == hive(each.snapshot.gpus[chosen.front()]));
        }
    }));
}

TEST(Choice, LeavesAWholeHiveForALargerJob) {
    ChoiceCase each;
    for (int gpu = 0; gpu < 8; ++gpu) each.add(gpu / 4);
    each.offers[5].leases.emplace_back();
    EXPECT_EQ(each.chosen(2), (Gpus{4, 6}));
    EXPECT_EQ(each.chosen(4), (Gpus{0, 1, 2, 3}));
    EXPECT_EQ(each.chosen(5), (Gpus{0, 1, 2, 3, 4}));
    EXPECT_EQ(each.chosen(8), std::nullopt);
}

TEST(Choice, TakesPartitionsOfOneDeviceAndAnIntegratedOrLeakyGpuLast) {
    ChoiceCase each;
    for (int index = 0; index < 6; ++index) {
        Gpu& gpu = each.add(1);
        gpu.pci = PciAddress{.bus = static_cast<std::uint8_t>(index < 2 ? 0 : 1)};
        gpu.partition = index < 2 ? index : index - 2;
    }
    EXPECT_EQ(each.chosen(3), (Gpus{2, 3, 4}));

    config::Settings settings;
    settings.checks.memory.enabled = false; // or the leaky GPU would not be idle at all
    const auto first_choice = [&] {
        const Offers assessed = assess(each.snapshot, settings, true);
        for (int gpu = 0; gpu < 6; ++gpu) each.offers[gpu].is_second_choice = assessed[gpu].is_second_choice;
        return each.chosen(1);
    };
    each.snapshot.gpus[0].shares_system_memory = true;
    EXPECT_EQ(first_choice(), Gpus(1, 1));
    each.snapshot.gpus[1].memory_unattributed_bytes = 45 * GiB;
    EXPECT_EQ(first_choice(), Gpus(1, 2));
    EXPECT_TRUE(each.offers[1].is_second_choice);
    settings.checks.memory.baseline = 45 * GiB;
    EXPECT_EQ(first_choice(), Gpus(1, 1));
}

TEST(Choice, NamedGpusComeAllInTheirOrderOrNotAtAll) {
    ChoiceCase each;
    for (int gpu = 0; gpu < 3; ++gpu) each.add(1);
    std::ranges::reverse(each.demand.candidates);
    EXPECT_EQ(choose(each.demand, each.snapshot, each.offers), (Gpus{2, 1, 0}));
    each.offers[1].leases.emplace_back();
    EXPECT_EQ(choose(each.demand, each.snapshot, each.offers), std::nullopt);
}

TEST(Choice, InstancesWithOneMemoryAreNotEachPromisedAllOfIt) {
    ChoiceCase each;
    for (int gpu = 0; gpu < 2; ++gpu) each.add(1);
    for (Offer& offer : each.offers) offer = {.pool = 0, .room = 30 * GiB};
    each.demand.min_free_bytes = 20 * GiB;
    EXPECT_EQ(each.chosen(2), std::nullopt);
    each.demand.min_free_bytes = 15 * GiB;
    EXPECT_EQ(each.chosen(2), (Gpus{0, 1}));
}

} // namespace
} // namespace gpuward::pin

#include <gmock/gmock.h>

#include "model/gpu_fields.hpp"
#include "sim/kinds.hpp"
#include "sim/layout.hpp"
#include "sources/nvml/transcript.hpp"
#include "sources/reader.hpp"

namespace gpuward::sources {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Snapshot read_simulated(std::string_view kind, Request request, std::shared_ptr<nvml::Transcript> record = nullptr) {
    request.timeout = Seconds(600);
    return Reader(sim::origin_of(*sim::make_node(kind)), {}, std::move(record)).read(request);
}

TEST(ChosenGpus, TheOthersKeepTheirIdentityAndTheirReadingsAreMarkedUnread) {
    for (const auto& kind : sim::node_kinds()) {
        const Snapshot whole = read_simulated(kind.name, {.needs = all_gpu_needs});
        const Snapshot narrow = read_simulated(kind.name, {.needs = all_gpu_needs, .gpus = "0"});
        ASSERT_EQ(narrow.gpus.size(), whole.gpus.size()) << kind.name;
        for (const Gpu& gpu : narrow.gpus) {
            EXPECT_EQ(gpu.id(), whole.gpus[gpu.index].id()) << kind.name;
            EXPECT_EQ(gpu.uuid, whole.gpus[gpu.index].uuid) << kind.name;
            if (gpu.device_id() == narrow.gpus[0].device_id()) continue;
            for (const char* name : {"memory_used_bytes", "memory_free_bytes", "temperature_c", "power_w", "serial"}) {
                EXPECT_EQ((*find_gpu_field(name))->get(gpu), Value(Missing::unread)) << kind.name << ' ' << name;
            }
        }
    }
}

TEST(ChosenGpus, AnotherPartitionOfTheSameDeviceDoesNotLookEmpty) {
    const Snapshot snapshot = read_simulated("mi300x-cpx", {.needs = Needs::memory, .gpus = "1"});
    EXPECT_TRUE(snapshot.gpus[1].memory_used_bytes.known());
    EXPECT_TRUE(snapshot.gpus[0].memory_used_bytes.missing_as(Missing::unread));
    EXPECT_TRUE(snapshot.gpus[0].memory_total_bytes.missing_as(Missing::unread));
}

TEST(ChosenGpus, OtherDevicesCanBeReadForComparisonWithoutTheLinksOfEachPartition) {
    const Needs compared = Needs::topology | Needs::ecc;
    const Snapshot whole = read_simulated("mi300x-cpx", {.needs = compared});
    const Snapshot narrow =
        read_simulated("mi300x-cpx", {.needs = compared | Needs::power, .gpus = "3", .needs_of_others = compared});
    for (const Gpu& gpu : narrow.gpus) {
        const bool has_links = gpu.index == 3 || gpu.partition == 0;
        EXPECT_EQ(gpu.linked_devices, has_links ? whole.gpus[gpu.index].linked_devices : Missing::unread);
        EXPECT_EQ(gpu.peers.known(), has_links);
        EXPECT_TRUE(gpu.ecc_uncorrectable.known());
        EXPECT_EQ(gpu.power_w.known(), gpu.index < 8);
    }
}

TEST(ChosenGpus, NvmlIsAskedOnlyWhoTheOthersAre) {
    const auto asked = std::make_shared<nvml::Transcript>();
    read_simulated("nvidia", {.needs = Needs::power, .gpus = "2"}, asked);
    EXPECT_THAT(asked->text(), HasSubstr("\n2 power"));
    EXPECT_THAT(asked->text(), HasSubstr("\n1 uuid"));
    EXPECT_THAT(asked->text(), Not(HasSubstr("\n1 power")));
}

TEST(ChosenGpus, AWrongSelectorLeavesEveryGpuRead) {
    const Snapshot snapshot = read_simulated("mi210", {.needs = Needs::power, .gpus = "99"});
    ASSERT_EQ(snapshot.gpus.size(), 8U);
    for (const Gpu& gpu : snapshot.gpus) EXPECT_TRUE(gpu.power_w.known());
}

} // namespace
} // namespace gpuward::sources

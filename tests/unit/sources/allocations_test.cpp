#include "sources/allocations/allocations.hpp"

#include <gtest/gtest.h>

#include "model/wire.hpp"
#include "os/memory_file_system.hpp"

namespace gpuward::sources {
namespace {

/// Whether an allocation that is missing from a snapshot may be taken as ended.
class PodAllocations : public ::testing::Test {
protected:
    PodAllocations() {
        card.vendor = Vendor::nvidia;
        card.pci = PciAddress{0, 3};
        card.uuid = std::string("GPU-1");
        tree->add_folder("/sys/fs/cgroup/kubepods/pod" + pod);
    }

    void write_checkpoint(std::string text) {
        tree->add_file("/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint", std::move(text));
    }

    void give_to_pod() {
        write_checkpoint(R"({"Data": {"PodDeviceEntries": [{"PodUID": ")" + pod +
                         R"(", "ResourceName": "nvidia.com/gpu", "DeviceIDs": ["GPU-1"]}]}})");
    }

    /// How many there are, and whether that is all.
    std::pair<std::size_t, bool> read(Needs needs = Needs::allocations) {
        const auto round = std::make_shared<Round>(pool, os::Folder::top_of(tree), Request{.needs = needs});
        round->add_gpus({card});
        read_pod_allocations(*round);
        const Snapshot snapshot = decode_snapshot(encode_snapshot(round->finish()));
        return {snapshot.allocations.size(), snapshot.allocations_complete};
    }

    const std::string pod = std::string(32, 'a');
    std::shared_ptr<os::MemoryFileSystem> tree = std::make_shared<os::MemoryFileSystem>();
    os::TaskPool pool;
    Gpu card;
};

TEST_F(PodAllocations, AreCompleteWithNoKubeletAndAreReadOnlyWhenAskedFor) {
    EXPECT_EQ(read(), std::pair(0UL, true));
    give_to_pod();
    EXPECT_EQ(read(), std::pair(1UL, true));
    EXPECT_EQ(read(Needs::leases), std::pair(0UL, true));
}

TEST_F(PodAllocations, AreIncompleteWhileTheCheckpointIsBroken) {
    write_checkpoint(R"({"Data": {"PodDev)");
    EXPECT_EQ(read(), std::pair(0UL, false));
}

TEST_F(PodAllocations, AreIncompleteWhileAGpuDoesNotGiveItsUuid) {
    give_to_pod();
    card.uuid = std::string("GPU-2");
    EXPECT_EQ(read(), std::pair(0UL, true));
    card.state = GpuState::unresponsive;
    card.uuid = Missing::timeout;
    EXPECT_EQ(read(), std::pair(0UL, false));
}

} // namespace
} // namespace gpuward::sources

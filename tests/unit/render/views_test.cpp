#include <gmock/gmock.h>

#include "render/devices.hpp"
#include "render/node_views.hpp"

namespace gpuward::render {
namespace {

using ::testing::HasSubstr;

Snapshot node_with_one_gpu() {
    Snapshot snapshot;
    snapshot.gpus.emplace_back().pci = PciAddress{.bus = 3};
    return snapshot;
}

/// The first `known` of 30 processes hold 1 GiB each, and the others' memory could not be read.
std::string crowded_status(int known) {
    Snapshot snapshot = node_with_one_gpu();
    for (int pid = 1; pid <= 30; ++pid) {
        Process& process = snapshot.processes.emplace_back();
        process.pid = pid;
        process.gpus = {{.memory_bytes = pid <= known ? Gpu::Count(GiB) : Gpu::Count(Missing::denied)}};
    }
    return status_view(snapshot, all_indexes(snapshot), {});
}

TEST(StatusView, ASumDoesNotCountUnknownMemoryAsZero) {
    EXPECT_THAT(crowded_status(30), HasSubstr("and 6 more with 6.0 GiB:"));
    EXPECT_THAT(crowded_status(26), HasSubstr("and 6 more with at least 2.0 GiB:"));
    EXPECT_THAT(crowded_status(0), HasSubstr("and 6 more with unknown memory:"));
}

TEST(IdsView, ANarrowTerminalGetsTheUuidsInATableOfTheirOwn) {
    Snapshot snapshot = node_with_one_gpu();
    snapshot.gpus[0].uuid = std::string("GPU-0e57d413-f453-4da4-c6bb-a08056f51eaf");
    EXPECT_EQ(ids_view(snapshot, all_indexes(snapshot), {.width = 50, .terminal = true}),
              "GPU  ID            FILE\n"
              "  0  0000:03:00.0  -\n"
              "\n"
              "GPU  UUID\n"
              "  0  GPU-0e57d413-f453-4da4-c6bb-a08056f51eaf\n");
}

} // namespace
} // namespace gpuward::render

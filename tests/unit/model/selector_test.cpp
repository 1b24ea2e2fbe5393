#include "model/selector.hpp"

#include <gmock/gmock.h>

#include "model/gpu_fields.hpp"
#include "model/wire.hpp"

namespace gpuward {
namespace {

/// Two whole devices, then one in two partitions that share a UUID. HIP numbers them backwards and hides GPU 0.
std::vector<Gpu> four_selectable_gpus() {
    std::vector<Gpu> gpus(4);
    for (int i = 0; i < 4; ++i) {
        const int device = std::min(i, 2);
        gpus[i].index = i;
        gpus[i].pci = PciAddress{1, static_cast<std::uint8_t>(3 + device)};
        gpus[i].uuid = fmt::format("GPU-ab{}0", device);
        gpus[i].kfd_node = 2 + i;
        gpus[i].render_minor = 128 + i;
        if (i > 0) gpus[i].hip_index = 3 - i;
        if (i >= 2) gpus[i].partition = i - 2;
    }
    return gpus;
}

TEST(Selector, EveryFormNamesItsGpusInOrder) {
    const std::pair<const char*, std::vector<int>> cases[] = {
        {"3, 0-1,3", {3, 0, 1}}, {"ALL", {0, 1, 2, 3}}, {"hip:0", {3}},          {"cuda:0-1", {3, 2}}, {"node:4", {2}},
        {"renderD129", {1}},     {"05:00.0", {2, 3}},   {"0001:05:00.0/1", {3}}, {"gpu-AB1", {1}},
    };
    for (const auto& [selectors, expected] : cases) {
        EXPECT_EQ(select_gpus(selectors, four_selectable_gpus()), expected) << selectors;
    }
}

TEST(Selector, AMissListsTheCandidates) {
    const std::pair<const char*, const char*> cases[] = {
        {"4", "3 (0001:05:00.0/1)"},
        {"2-9", "the GPUs are"},
        {"hip:3", "are 0-2"},
        {"GPU-ab2", "fits several: 2 "},
        {"0000:03:00.0", "0 (0001:03:00.0)"},
        {"", "is empty"},
        {"-1", "the GPUs are"},
    };
    for (const auto& [selectors, hint] : cases) {
        EXPECT_THAT(select_gpus(selectors, four_selectable_gpus()).error().message, ::testing::HasSubstr(hint));
    }
}

TEST(Selector, WhatCouldBeReadInTwoWaysIsRefused) {
    const std::pair<const char*, const char*> cases[] = {
        {"cuda:0,1", "write cuda:0,cuda:1 for both in one numbering, or 1,cuda:0"},
        {"node:2, 3", "node:2,node:3"},
        {"05:00.0/0,1", "05:00.0/0,05:00.0/1"},
        {"gpu-1", "write 1 for an index, or more of a UUID"},
        {"GPU-0-3", "write 0-3 for an index"},
    };
    for (const auto& [selectors, hint] : cases) {
        EXPECT_THAT(select_gpus(selectors, four_selectable_gpus()).error().message, ::testing::HasSubstr(hint));
    }
    EXPECT_EQ(select_gpus("1,cuda:0,cuda:1", four_selectable_gpus()), (std::vector{1, 3, 2}));
    std::vector<Gpu> gpus = four_selectable_gpus();
    gpus[0].uuid = std::string("GPU-50123456");
    EXPECT_THAT(select_gpus("gpu-5", gpus).error().message, ::testing::HasSubstr("such as GPU-50123456"));
    EXPECT_EQ(select_gpus("gpu-5012", gpus), std::vector{0});
}

TEST(Wire, CarriesEveryFieldOfTheTable) {
    Snapshot sent;
    sent.gpus = four_selectable_gpus();
    // A field left off the wire would come back as unsupported.
    mark_unread(sent.gpus[0], all_gpu_needs, Missing::asleep);
    const Snapshot received = decode_snapshot(encode_snapshot(sent));
    for (const GpuField& field : gpu_fields())
        EXPECT_EQ(field.get(received.gpus[0]), field.get(sent.gpus[0])) << field.name;
    EXPECT_EQ(received.gpus[0].serial.reason(), Missing::asleep);
}

} // namespace
} // namespace gpuward

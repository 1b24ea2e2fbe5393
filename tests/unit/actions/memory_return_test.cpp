#include <gtest/gtest.h>

#include "actions/reap/outcome.hpp"
#include "actions/reap/plan.hpp"
#include "model/attribution.hpp"

namespace gpuward::reap {
namespace {

using Bytes = Reading<std::uint64_t>;

constexpr int ended_pid = 100;
constexpr int neighbour_pid = 200;
constexpr std::uint64_t drivers_own = 10 * MiB;

/// One GPU with this much in use beside the driver's own, and what each PID holds of it.
Snapshot gpu_held_by(std::uint64_t used, const std::vector<std::pair<int, Bytes>>& holders) {
    Snapshot snapshot{.needs = reap_needs};
    Gpu& gpu = snapshot.gpus.emplace_back();
    gpu.pci = PciAddress{.bus = 3};
    gpu.name = std::string("AMD Instinct MI210");
    gpu.memory_used_bytes = drivers_own + used;
    for (const auto& [pid, bytes] : holders) {
        Process& process = snapshot.processes.emplace_back();
        process.pid = process.local_pid = pid;
        process.gpus.push_back({.memory_bytes = bytes});
    }
    attribute_memory(snapshot);
    return snapshot;
}

std::string answer_for(const Snapshot& before, const Snapshot& after) {
    const Reading<bool> back = compare_memory(before, after, {before.gpus[0].id()}, {ended_pid}).at(0).came_back;
    if (!back) return "unknown";
    return *back ? "back" : "not back";
}

TEST(MemoryReturns, ANeighboursGrowthHidesNeitherAReturnNorALeak) {
    const Snapshot before = gpu_held_by(5 * GiB, {{ended_pid, 4 * GiB}, {neighbour_pid, GiB}});
    EXPECT_EQ(answer_for(before, gpu_held_by(5 * GiB, {{neighbour_pid, 5 * GiB}})), "back");
    EXPECT_EQ(answer_for(before, gpu_held_by(9 * GiB, {{neighbour_pid, 5 * GiB}})), "not back");
}

TEST(MemoryReturns, ANeighbourThatCannotBeReadExplainsNothing) {
    const Snapshot before = gpu_held_by(5 * GiB, {{ended_pid, 4 * GiB}, {neighbour_pid, GiB}});
    EXPECT_EQ(answer_for(before, gpu_held_by(5 * GiB, {{neighbour_pid, Missing::invalid}})), "unknown");
    EXPECT_EQ(answer_for(before, gpu_held_by(GiB, {{neighbour_pid, Missing::invalid}})), "back");
}

TEST(MemoryReturns, AnUnknownAmountIsBackOnlyOnceNoneIsLeftWithoutAnOwner) {
    const Snapshot before = gpu_held_by(4 * GiB, {{ended_pid, Missing::invalid}});
    EXPECT_EQ(answer_for(before, before), "not back");
    EXPECT_EQ(answer_for(before, gpu_held_by(4 * GiB, {})), "unknown");
    EXPECT_EQ(answer_for(before, gpu_held_by(0, {})), "back");
}

} // namespace
} // namespace gpuward::reap

#include "actions/selftest/tester.hpp"

#include <gmock/gmock.h>

#include <cstring>

namespace gpuward::selftest {
namespace {

using kernels::Kernel;
using ::testing::HasSubstr;

/// A GPU whose large allocations are only written down, and that can be made to misbehave.
class PretendGpu final : public GpuRuntime {
public:
    std::uint64_t free_bytes = MiB, room = UINT64_MAX;
    std::optional<Kernel> skipped{}, blind{};
    std::vector<kernels::KernelCall> large_calls;

    OpenedGpu open(int /*gpu*/) override { return {.free_bytes = free_bytes}; }
    void select(int /*gpu*/) override {}

    std::optional<Address> allocate(std::size_t bytes) override {
        if (bytes > room) return std::nullopt;
        room -= bytes;
        return address_of(memory_.emplace_back(std::min<std::size_t>(bytes, MiB) / sizeof(kernels::Pair) + 1).data());
    }

    std::shared_ptr<void> allocate_pinned(std::size_t bytes) override {
        return {pointer_to<void>(*allocate(bytes)), [](void*) {}};
    }

    void launch(const kernels::KernelCall& call) override {
        auto* tally = pointer_to<kernels::Tally>(call.tally);
        if (call.kernel == skipped) return;
        if (call.groups > 8) large_calls.push_back(call);
        if (call.groups > 8 || call.kernel == blind) {
            tally->groups_on_unit[0] += call.groups;
        } else {
            kernels::run_on_host(call);
        }
    }

    void copy_to_gpu(Address to, const void* from, std::size_t bytes) override {
        std::memcpy(pointer_to<void>(to), from, bytes);
    }
    void copy_from_gpu(void* to, Address from, std::size_t bytes) override {
        std::memcpy(to, pointer_to<void>(from), bytes);
    }
    bool reach(int /*peer*/) override { return false; }
    void copy_to_peer(int /*peer*/, Address /*to*/, Address /*from*/, std::size_t /*bytes*/) override {}
    void finish() override {}

private:
    std::vector<std::vector<kernels::Pair>> memory_;
};

std::string trouble_in_testing(PretendGpu& gpu) {
    TrialResult result;
    Tester tester(gpu, 0, UINT64_MAX);
    tester.prepare(result);
    for (const Trial trial : {Trial::integer, Trial::fp32, Trial::fp64, Trial::matrix}) {
        if (!gpu.trouble()) tester.solve(result, trial, 12345, Seconds(0));
    }
    EXPECT_FALSE(result.wrong);
    return gpu.trouble().value_or(TrialStop{}).message;
}

TEST(Tester, AVerifierThatNoticesNothingOrAKernelThatDoesNotRunNeverPasses) {
    PretendGpu sound;
    EXPECT_EQ(trouble_in_testing(sound), "");
    for (const Kernel kernel : {Kernel::verify, Kernel::integer, Kernel::fp32, Kernel::fp64, Kernel::matrix}) {
        PretendGpu blind, idle;
        blind.blind = idle.skipped = kernel;
        EXPECT_THAT(trouble_in_testing(blind), HasSubstr("did not notice an error that it planted"));
        EXPECT_THAT(trouble_in_testing(idle), HasSubstr("groups of work reported"));
    }
}

TEST(Tester, NearlyAllOfALargeMemoryIsWrittenBeforeAnyIsReadAndEachWordHasItsOwnNumber) {
    PretendGpu gpu;
    gpu.free_bytes = 192 * GiB - 300 * MiB;
    TrialResult result;
    Tester tester(gpu, 0, UINT64_MAX);
    tester.prepare(result);
    tester.test_memory(result, 0, kernels::address_form);
    EXPECT_GT(result.bytes, gpu.free_bytes / 100 * 98);
    const std::size_t blocks = gpu.large_calls.size() / 2;
    std::uint64_t words = 0;
    for (std::size_t at = 0; at < blocks; ++at) {
        const kernels::KernelCall &fill = gpu.large_calls[at], &verify = gpu.large_calls[blocks + at];
        EXPECT_EQ(std::tuple(fill.kernel, verify.kernel, fill.first, verify.first, fill.data),
                  std::tuple(Kernel::fill, Kernel::verify, words, words, verify.data));
        words += std::uint64_t{fill.groups} * kernels::tile_words;
    }
    EXPECT_EQ(8 * words, result.bytes);
}

TEST(Tester, AGpuThatGivesUpLittleOfItsMemoryIsNotTested) {
    PretendGpu gpu;
    gpu.free_bytes = 64 * GiB;
    gpu.room = 20 * GiB;
    EXPECT_THAT(trouble_in_testing(gpu), HasSubstr("of its memory could be had"));
}

} // namespace
} // namespace gpuward::selftest

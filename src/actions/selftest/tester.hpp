#pragma once

#include <functional>
#include <set>

#include "actions/selftest/gpu_runtime.hpp"

namespace gpuward::selftest {

/// Puts work on one GPU, and says what came of it. Each step adds to `result`, and ends at the first wrong data or
/// trouble. A step with a `budget` repeats its work for about that long, and at least once.
class Tester {
public:
    using Bits = kernels::Bits;

    Tester(GpuRuntime& runtime, int gpu, std::uint64_t memory_limit)
        : runtime_(runtime), gpu_(gpu), memory_limit_(memory_limit), opened_(runtime.open(gpu)) {}

    /// Takes nearly all free memory, and proves that a wrong word in it is noticed. It comes before the steps below.
    void prepare(TrialResult& result);

    void test_memory(TrialResult& result, Bits seed, Bits form, Seconds budget = Seconds(0));
    void solve(TrialResult& result, Trial trial, Bits seed, Seconds budget);
    void copy_with_host(TrialResult& result, Bits seed, Seconds budget);
    void copy_to(Tester& peer, TrialResult& result, Bits seed, Seconds budget);
    /// Leaves out arithmetic that has been wrong before.
    void stress(TrialResult& result, Bits seed, Seconds budget);

private:
    struct MemoryBlock {
        Address address;
        std::uint64_t bytes;
    };

    bool goes_on(const TrialResult& result) const { return !result.wrong && !runtime_.trouble(); }
    void repeat(const TrialResult& result, Seconds budget, const std::function<void()>& work) const;
    Seconds time_of(const std::function<void()>& work);

    void launch(kernels::Kernel kernel, unsigned groups, Address data, Bits first, Bits seed, Bits form);
    void launch_on(kernels::Kernel kernel, std::span<const MemoryBlock> blocks, Bits seed, Bits form);
    /// Of the launches since the last call, which checked `checked` values.
    std::optional<WrongData> collect(Trial work, std::uint64_t checked);
    void expect_planted(const std::optional<WrongData>& found, Bits place);

    void take_memory(TrialResult& result);
    void prove_memory_verifier(TrialResult& result);
    MemoryBlock buffer(std::uint64_t most_bytes) const;

    GpuRuntime& runtime_;
    int gpu_;
    std::uint64_t memory_limit_;
    OpenedGpu opened_;
    Address tally_ = 0, answers_ = 0;
    std::vector<MemoryBlock> blocks_;
    std::uint64_t groups_launched_ = 0;
    std::set<unsigned> units_seen_;
    std::set<Trial> wrong_arithmetic_;
};

} // namespace gpuward::selftest

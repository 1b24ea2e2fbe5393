#pragma once

#include <vector>

#include "actions/selftest/selftest.hpp"
#include "actions/selftest/test_process.hpp"

namespace gpuward::selftest {

/// Which GPUs may take a step at the same time without spoiling each other's speed.
enum class TurnTaking : std::uint8_t { all, one_of_each_device, one_at_a_time };

/// Like steps, which all GPUs have taken before any goes on.
struct Stage {
    TestStep first_step;
    unsigned steps = 1;
    TurnTaking turns = TurnTaking::all;
    Seconds expected_step{0}; // until one has been seen

    /// Each seed serves a pattern and then its inverse.
    TestStep step(unsigned number) const;
};

struct Schedule {
    std::vector<Stage> stages; // for each GPU by itself
    TestStep peer_copy;
};

Schedule make_schedule(Thoroughness level, std::uint64_t seed, Seconds measure_for, Seconds stress,
                       std::size_t gpu_count);

} // namespace gpuward::selftest

#pragma once

#include <vector>

#include "model/stretch.hpp"
#include "timeline/sample.hpp"

namespace gpuward::timeline {

/// Follows the allocations that only samples show: pods' and leases'. Slurm's hooks record those of jobs.
class AllocationWatch {
public:
    /// Returns those that have ended. One whose GPUs change ends, and another begins.
    std::vector<Stretch> observe(const Sample& sample);
    std::vector<Stretch> close_all();

    const std::vector<Stretch>& open_stretches() const { return open_; }

private:
    std::vector<Stretch> open_;
    bool has_seen_all_ = false; // in the sample before
};

} // namespace gpuward::timeline

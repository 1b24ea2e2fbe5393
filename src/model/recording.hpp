#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"

// What the monitor keeps of its samples.
namespace gpuward {

/// A load below this is no work: an idle GPU's driver still does a little.
constexpr double idle_below_percent = 2;

/// What one reading of the load adds to the percentage of the time that is idle.
constexpr double idle_percent_at(double busy_percent) {
    return busy_percent < idle_below_percent ? 100 : 0;
}

struct RecordedGpu {
    std::string id;
    int index = 0;
    std::optional<std::uint64_t> memory_total_bytes{};
    bool sees_all = true; // false where processes could be hidden, so that an empty GPU proves nothing

    bool operator==(const RecordedGpu&) const = default;
};

/// An unbroken run of samples of the same GPUs. Any other time is a gap.
struct Recording {
    std::int64_t id = 0;
    WallTime start{}, end{};
    Seconds next_within{0}; // how soon after `end` a running monitor writes more; 0 once it has ended
    std::vector<RecordedGpu> gpus{};
};

struct GpuFrame {
    std::optional<double> busy_percent, idle_percent, throttled_percent, power_w;
    std::optional<std::uint64_t> memory_used_bytes;
};

/// What one stretch has on one GPU.
struct FrameShare {
    std::int64_t stretch = 0;
    std::size_t gpu = 0; // its position in the recording
    std::optional<std::uint64_t> memory_bytes{};
};

/// One sample, or the samples of one minute. A minute has the mean of each load, and each GPU's memory and holders as
/// they were in its fullest sample.
struct Frame {
    std::int64_t recording = 0;
    WallTime first{}, last{};
    Seconds length{0}; // the time that it stands for
    std::vector<GpuFrame> gpus{};
    std::vector<FrameShare> shares{};
};

} // namespace gpuward

#pragma once

#include <optional>
#include <vector>

#include "model/history_report.hpp"
#include "sources/origin.hpp"

namespace gpuward::history {

/// One GPU's readings in equal steps of time, with no value where nothing was recorded.
struct GpuSeries {
    NamedGpu gpu{};
    std::optional<std::uint64_t> memory_total_bytes{};
    std::vector<std::optional<double>> busy_percent{}, power_w{};  // each step's mean
    std::vector<std::optional<std::uint64_t>> memory_used_bytes{}; // and its peak
};

Result<std::vector<GpuSeries>> read_series(const sources::Origin& origin, const std::vector<NamedGpu>& gpus,
                                           WallTime since, WallTime until, std::size_t steps);

} // namespace gpuward::history

#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "model/gpu.hpp"

namespace gpuward::timeline {

/// Keeps --gpus on the same GPUs when one leaves and indexes shift. A device that is partitioned anew passes whole,
/// until it again has as many partitions as when they were chosen.
class GpuFilter {
public:
    /// With no selectors, it lets every GPU through.
    explicit GpuFilter(std::string selectors) : selectors_(std::move(selectors)) {}

    /// A driver that is loading lists its devices one by one, so the selectors are resolved again whenever there are
    /// more than ever before. This fails while there are GPUs and none passes.
    Result<> follow(const std::vector<Gpu>& gpus);
    std::vector<int> apply(const std::vector<Gpu>& gpus) const;

private:
    struct Choice {
        std::size_t partitions = 0;
        std::set<std::string> ids;
    };

    bool is_set() const { return !selectors_.empty(); }

    std::string selectors_;
    std::size_t most_devices_ = 0;
    std::map<std::string, Choice> choices_; // by device id
};

} // namespace gpuward::timeline

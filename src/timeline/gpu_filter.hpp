#pragma once

#include <string>
#include <vector>

#include "base/result.hpp"
#include "model/gpu.hpp"

namespace gpuward::timeline {

/// Keeps --gpus on the same GPUs when one leaves and indexes shift, and on a whole device when it is partitioned anew.
class GpuFilter {
public:
    /// With no selectors, it lets every GPU through.
    explicit GpuFilter(std::string selectors) : selectors_(std::move(selectors)) {}

    /// A driver that is loading lists its devices one by one, so the selectors are resolved again whenever there are
    /// more than ever before. While they match nothing, this fails and no GPU passes.
    Result<> follow(const std::vector<Gpu>& gpus);
    std::vector<int> apply(const std::vector<Gpu>& gpus) const;

private:
    bool is_set() const { return !selectors_.empty(); }

    std::string selectors_;
    std::size_t most_devices_ = 0;
    std::vector<std::string> ids_; // of GPUs, and of devices that were chosen whole
};

} // namespace gpuward::timeline

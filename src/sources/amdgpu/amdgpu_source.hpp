#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "sources/round.hpp"

namespace gpuward::sources {

class ProductNames;

/// AMD and Hygon GPUs, from sysfs. Every round finds them afresh, and so follows hot-plug and partition changes.
class AmdgpuSource {
public:
    AmdgpuSource();

    using Listed = std::function<void(Round&, const std::vector<GpuIdentity>&)>;

    /// Runs inside a Round task, and returns whether there are any GPUs. It starts one read for each device, and then
    /// tells `listed` which GPUs there are, perhaps from another task.
    bool read(Round& round, Listed listed);

private:
    std::shared_ptr<ProductNames> names_;
};

} // namespace gpuward::sources

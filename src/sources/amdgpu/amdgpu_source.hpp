#pragma once

#include <memory>
#include <vector>

#include "sources/round.hpp"

namespace gpuward::sources {

class ProductNames;

/// AMD and Hygon GPUs, from sysfs. Every round finds them afresh, and so follows hot-plug and partition changes.
class AmdgpuSource {
public:
    AmdgpuSource();

    /// Runs inside a Round task. It starts one read for each device, and says which GPUs there are.
    std::vector<GpuIdentity> read(Round& round);

private:
    std::shared_ptr<ProductNames> names_;
};

} // namespace gpuward::sources

#pragma once

#include <functional>

#include "actions/pin/demand.hpp"
#include "actions/pin/tenant.hpp"

namespace gpuward::pin {

using TakeSnapshot = std::function<Result<Snapshot>(Needs)>;

enum class Commitment : std::uint8_t {
    lease, // and wait, if the request says so
    look,  // choose as a lease would, but take nothing and do not wait
};

/// Gets GPUs for `demand`, which was made from `snapshot`. A refusal names who holds what.
Result<Gpus> admit(const Request& request, const Demand& demand, const Snapshot& snapshot,
                   const TakeSnapshot& take_snapshot, Tenant& tenant, Commitment commitment);

} // namespace gpuward::pin

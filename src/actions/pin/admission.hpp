#pragma once

#include <functional>

#include "actions/pin/demand.hpp"
#include "actions/pin/lease_client.hpp"

namespace gpuward::pin {

/// Takes the snapshot that the request needs, with `more` in it too.
using TakeSnapshot = std::function<Result<Snapshot>(Needs more)>;

enum class Commitment : std::uint8_t {
    lease, // and wait, if the request says so
    look,  // choose as a lease would, but take nothing and do not wait
};

/// Gets GPUs for `demand`, which was made from `snapshot`. A refusal names who holds what.
Result<Gpus> admit(const PinRequest& request, const Demand& demand, const Snapshot& snapshot,
                   const config::Settings& settings, const TakeSnapshot& take_snapshot, LeaseClient& leases,
                   Commitment commitment);

} // namespace gpuward::pin

#pragma once

#include "collectives/diagnosis.hpp"

namespace gpuward::collectives {

/// Plans the next round that could trace a fault to a node or a link. It is empty when there is no more to learn.
PairingRound plan_retries(const Diagnosis& diagnosis);

/// For hosts that are tested alone, retries each launch that gave no result, provided that some other host passed.
PairingRound plan_retries_alone(const Diagnosis& diagnosis);

} // namespace gpuward::collectives

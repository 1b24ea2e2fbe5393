#pragma once

#include "collectives/diagnosis.hpp"

namespace gpuward::collectives {

/// The next round that could put a fault on a node or a link. Empty when there is no more to learn.
PairingRound plan_retries(const Diagnosis& diagnosis);

/// Where hosts are tested alone: a second try for those whose launch told nothing, if it worked for others.
PairingRound plan_retries_alone(const Diagnosis& diagnosis);

} // namespace gpuward::collectives

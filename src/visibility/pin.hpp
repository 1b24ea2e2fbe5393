#pragma once

#include "visibility/machine.hpp"
#include "visibility/variables.hpp"

namespace gpuward::visibility {

enum class PinStyle : std::uint8_t {
    rocr,  // ROCR_VISIBLE_DEVICES alone, so that a script can still narrow its workers
    both,  // and HIP_VISIBLE_DEVICES=0,1,..., which Ray asks for
    hip,   // HIP_VISIBLE_DEVICES alone, for older Ray
    index, // as `rocr`, with numbers in place of UUIDs, which vLLM needs on CUDA
};

/// Returns the changes that make the runtimes show exactly `chosen`, in that order, whatever was inherited.
/// `machine` is as the child will find it.
Changes pin(const Machine& machine, const Gpus& chosen, PinStyle style);

/// A value for CUDA_VISIBLE_DEVICES. Numbers are right only with PCI_BUS_ID, and cannot name MIG instances.
std::string cuda_list(const Machine& machine, const Gpus& chosen, bool prefer_numbers);

/// The machine as it looks where only the device files of `kept` exist.
Machine keeping_only(Machine machine, const Gpus& kept, Stack stack);

} // namespace gpuward::visibility

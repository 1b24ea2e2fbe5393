#pragma once

#include <string_view>

#include "visibility/machine.hpp"

namespace gpuward::visibility {

/// The GPUs that the user probably meant, where the runtime misreads the list.
struct Intent {
    Gpus gpus;                    // empty if there is no good guess
    std::string_view numbering{}; // how the user counted, if not as the runtime does: "KFD node numbers"
};

/// Accepts quotes, ranges, other separators, addresses, device files and other numberings.
/// The result lies within `offered`. `before` is what there was to choose from one layer earlier.
Intent guess_intent(std::string_view value, const Machine& machine, const Gpus& offered, const Gpus& before);

/// Returns no GPU unless every entry is a number that the vendor's tool gives to one of `offered`.
Gpus read_as_smi_numbers(std::string_view value, const Machine& machine, const Gpus& offered);

} // namespace gpuward::visibility

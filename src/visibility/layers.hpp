#pragma once

#include <string_view>

#include "base/environment.hpp"
#include "visibility/machine.hpp"

namespace gpuward::visibility {

/// What each runtime shows a process. Each counts from 0 within what the layer before it left.
struct Layers {
    Gpus rocm_access;
    Gpus rocr;
    Gpus hip;
    Gpus opencl;

    Gpus cuda_access;
    Gpus cuda_listed; // before the driver's limit on MIG instances in one process
    Gpus cuda;
    /// False where CUDA ranks unlike GPUs by its own guess at their speed.
    bool cuda_order_known = true;
    /// False where that order is unknown and the list picks some of the GPUs by number.
    bool cuda_set_known = true;

    /// The process's own set: HIP's GPUs, then CUDA's.
    Gpus own_set() const;
};

Layers work_out_layers(const Machine& machine, const Environment& environment);

/// HIP_VISIBLE_DEVICES, else CUDA_VISIBLE_DEVICES; empty where HIP obeys neither.
std::string_view variable_for_hip(const Environment& environment);
/// ROCr refuses to start on a malformed HSA_OVERRIDE_GFX_VERSION.
bool override_is_malformed(const Environment& environment);

} // namespace gpuward::visibility

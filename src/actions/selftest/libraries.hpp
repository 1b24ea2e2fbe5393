#pragma once

#include <string>

#include "base/result.hpp"
#include "model/gpu.hpp"

namespace gpuward::selftest {

/// Loads the library through which jobs use this vendor's GPUs: from `folder`, or if that is empty from the usual
/// places.
Result<void*> load_runtime_library(Vendor vendor, const std::string& folder);

/// The hiprtc that goes with this HIP. Up to ROCm 5 it may be part of HIP itself.
void* load_compiler_library(void* hip);

} // namespace gpuward::selftest

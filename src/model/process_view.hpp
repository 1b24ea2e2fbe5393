#pragma once

#include "model/process.hpp"
#include "visibility/explanation.hpp"

namespace gpuward {

/// What a running process can see, and what it is using.
struct ProcessView {
    int pid = 0;
    Reading<std::string> name;
    visibility::Explanation view;
    Reading<std::vector<GpuUse>> uses;
};

} // namespace gpuward

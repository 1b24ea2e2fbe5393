#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "sources/runtime_view.hpp"
#include "visibility/explanation.hpp"

namespace gpuward::sources {

/// What a running process can see, and what it is using.
struct ProcessView {
    int pid = 0;
    Reading<std::string> name;
    visibility::Explanation view;
    Reading<std::vector<GpuUse>> uses;
};

constexpr Needs process_view_needs = visibility_needs | compute_process_needs;

/// `pid` is as the root's /proc has it. Of the environment, only the variables about GPUs are kept.
/// Reading an environment waits while its process is stuck in a driver: with `timeout`, a forked worker does that read.
Result<ProcessView> view_process(const Snapshot& snapshot, const os::Folder& root, int pid,
                                 std::optional<Seconds> timeout = std::nullopt);

} // namespace gpuward::sources

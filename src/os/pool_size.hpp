#pragma once

#include <algorithm>
#include <cstddef>

// The rule that keeps a task pool going while some of its tasks hang.
namespace gpuward::os {

struct PoolLoad {
    std::size_t wanted = 1;    // threads, while none stalls
    std::size_t working = 0;   // threads that are idle, or began their task only just now
    std::size_t stalled = 0;   // threads that have been in a task of this batch for a while
    std::size_t queued = 0;    // tasks that have not begun
    bool a_task_ended = false; // since the last look
};

inline std::size_t threads_to_add(const PoolLoad& load) {
    // While tasks still end, a slow thread is probably waiting for a core or a disk, and many more would slow it
    // further.
    if (load.a_task_ended && load.working + load.stalled >= 2 * load.wanted) return 0;
    // Where every thread has stalled their number doubles, which gets past a node of hung GPUs in a few steps.
    const std::size_t target = load.working == 0 ? std::max(load.wanted, load.stalled) : load.wanted;
    return std::min(target - std::min(target, load.working), load.queued);
}

} // namespace gpuward::os

#pragma once

#include <algorithm>
#include <cstddef>

// The rules that keep a task pool going while some of its tasks hang or wait.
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

struct WaitingLoad {
    std::size_t wanted = 1;         // threads, while none waits
    std::size_t idle = 0;           // threads that have no task
    std::size_t working = 0;        // threads that are in a task and need a core
    std::size_t waiting = 0;        // threads that have been in a task of the waiting kind for a while
    std::size_t queued_waiting = 0; // tasks of that kind that have not begun
    std::size_t queued_working = 0; // other tasks that have not begun
};

/// A thread that waits for firmware or a server needs no core. Once one is seen to wait, each task of its kind gets a
/// thread, and the other tasks get back the threads that they lost.
inline std::size_t threads_beside_waiting(const WaitingLoad& load) {
    constexpr std::size_t most_side_by_side = 32;
    if (load.waiting == 0) return 0;
    const auto less = [](std::size_t from, std::size_t part) { return from - std::min(from, part); };
    const std::size_t needed = load.queued_waiting + std::min(load.queued_working, less(load.wanted, load.working));
    return less(std::min(needed, less(most_side_by_side, load.waiting + load.working)), load.idle);
}

} // namespace gpuward::os

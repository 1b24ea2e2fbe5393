#pragma once

#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/units.hpp"
#include "os/stuck_readers.hpp"
#include "os/task_kind.hpp"

namespace gpuward::os {

/// For the mutexes that every task takes for a microsecond. Sleeping on them at once makes `status` a tenth slower.
inline std::unique_lock<std::mutex> lock_eagerly(std::mutex& mutex) {
    if (mutex.try_lock()) return {mutex, std::adopt_lock};
    for (const auto end = Clock::now() + std::chrono::microseconds(40); Clock::now() < end;) {
        if (mutex.try_lock()) return {mutex, std::adopt_lock};
    }
    return std::unique_lock(mutex);
}

/// Threads for reads that may never return. Tasks come in batches: `begin`, `submit`, `wait`, `abandon`. Threads
/// beyond the first are started during `wait`. One that stalls is replaced, so it holds up no other task, and it is
/// never joined.
class TaskPool {
public:
    explicit TaskPool(StuckReaders stuck = {});
    TaskPool(const TaskPool&) = delete;
    TaskPool& operator=(const TaskPool&) = delete;
    ~TaskPool();

    /// With `single_thread` the batch runs on one thread, which is kept for the next batch. That is slower, but takes
    /// less CPU time.
    void begin(bool single_thread = false);
    /// For the batch's tasks to share with other commands. Null where none has been met.
    std::shared_ptr<ReadTurns> turns() const;
    /// Refuses the task while one with this key is still running from an earlier batch or an earlier command.
    bool submit(std::string key, std::function<void()> task, TaskKind kind = TaskKind::working);
    /// Returns when the batch has ended, or at the deadline, and says whether it has ended.
    bool wait(Deadline deadline);
    /// Ends the batch: drops the tasks that have not begun, and leaves behind those that are running.
    void abandon();

    /// A batch of one task. Nothing where `read` has not ended in time. It may outlive the call, so it must own what it
    /// uses.
    template <class Read>
    auto read_in_time(std::string key, Seconds timeout, bool single_thread, Read read) {
        const auto task = std::make_shared<std::packaged_task<decltype(read())()>>(std::move(read));
        auto answer = task->get_future();
        begin_on(1, single_thread);
        submit(std::move(key), [task] { (*task)(); });
        wait(deadline_after(timeout));
        abandon();
        return answer.wait_for(Seconds(0)) == std::future_status::ready ? std::optional(answer.get()) : std::nullopt;
    }

private:
    void begin_on(std::size_t threads, bool keeps_threads);

    struct PoolState;
    std::shared_ptr<PoolState> state_; // shared with the threads, which may outlive the pool
};

} // namespace gpuward::os

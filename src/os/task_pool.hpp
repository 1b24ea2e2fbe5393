#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/units.hpp"
#include "os/stuck_readers.hpp"

namespace gpuward::os {

/// Threads for reads that may never return. One that stalls is replaced, so it holds up nothing else, and nobody
/// ever waits for it to end.
class TaskPool {
public:
    explicit TaskPool(StuckReaders stuck = {});
    TaskPool(const TaskPool&) = delete;
    TaskPool& operator=(const TaskPool&) = delete;
    ~TaskPool();

    /// Comes before each batch of tasks. `thrifty` takes one thread and keeps it for the next batch, which is slower
    /// but costs less CPU time in all.
    void begin(bool thrifty = false);
    /// Does nothing while a task with this key is left over from an earlier batch or an earlier command.
    void submit(std::string key, std::function<void()> task);
    /// Returns when the batch has ended, or at the deadline, and says whether it has ended.
    bool wait(Deadline deadline);
    /// Ends the batch: drops the tasks that have not begun, and leaves behind those that are running.
    void abandon();

private:
    struct Shared;
    std::shared_ptr<Shared> shared_;
};

} // namespace gpuward::os

#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "os/read_turns.hpp"
#include "os/task_kind.hpp"
#include "sources/request.hpp"

namespace gpuward::os {
class TaskPool;
}

namespace gpuward::sources {

/// One sample in the making. Tasks run on several threads, and any of them may hang beyond the deadline, so a task
/// owns what it uses (by value or shared_ptr), holds no lock while it reads, and publishes through `update`.
class Round : public std::enable_shared_from_this<Round> {
public:
    using Task = std::function<void(Round&)>;
    using Edit = std::function<void(Snapshot&)>;
    using Publish = std::function<void()>;
    using WithNeeds = std::function<void(Round&, const GpuNeeds&)>;
    /// Fills in one device's GPUs. It is handed a copy of the announced ones. What it has filled in when it calls
    /// Publish is kept even if it then hangs.
    using DeviceRead = std::function<void(Round&, const GpuNeeds&, std::vector<Gpu>&, const Publish&)>;

    Round(os::TaskPool& pool, os::Folder root, Request request);

    const os::Folder& root() const { return root_; }
    const Request& request() const { return request_; }
    bool wants(Needs some) const { return wants_any(request_.needs, some); }
    Deadline deadline() const { return deadline_; }

    /// `key` names what the task could hang on. While an earlier task with that key is stuck, this one is not
    /// started. `if_late` edits the snapshot when it was not started or did not end by the deadline. It may add GPUs.
    void run(std::string key, Task task, Edit if_late = {}, os::TaskKind kind = os::TaskKind::working);
    /// For what the snapshot can do without. Once the other tasks have ended, it gets a tenth of the timeout at most.
    void run_if_quick(std::string key, Task task);

    /// Within a task, calls `start`, for which the round waits until the request's start_timeout. The reads that
    /// follow it have the whole of their usual time.
    void while_starting(const std::function<void()>& start);

    /// Within a task, waits while another command's read of `name` has no answer. Keep the result while reading. The
    /// name must mean the same in every container.
    [[nodiscard]] os::ReadTurns::Turn take_turn(const std::string& name) const;
    /// Likewise for a device, unless `needs` only list it.
    [[nodiscard]] os::ReadTurns::Turn take_turn(const Gpu& gpu, Needs needs) const;

    /// Lists one device's GPUs now and reads them in a task. If that hangs they stay listed, as unresponsive.
    /// The task's key is the device's id unless another is given. Where the request has selectors, `read` is called
    /// once for the identity that they are matched against, and again if anything more is needed of the device.
    void read_device(std::vector<Gpu> announced, DeviceRead read, std::string key = {});
    /// Lists GPUs that are already read.
    void add_gpus(std::vector<Gpu> gpus);

    /// Calls `start` as soon as it is known which GPUs the request chooses. It may start tasks, but not read files.
    void once_chosen(const WithNeeds& start);
    /// Adds a later phase, which starts the tasks that the results so far call for. It is called when all tasks have
    /// ended, and at intervals before that in case one hangs, so it must start nothing twice. It must not read files.
    void follow_up(Task phase);

    /// Edits the snapshot under a lock; does nothing once the round is over. GPUs are not yet there.
    void update(const Edit& edit);
    /// Runs when the round is over, in the order given, with the GPUs sorted and numbered. It must not read files.
    void at_end(Edit edit);

    void report_error(std::string message);
    /// An error after which a GPU could be missing from the list.
    void report_failure(std::string message);
    /// An error which proves that GPUs cannot be used. It leaves the list incomplete too.
    void report_fault(const std::string& message);
    void note(std::string message);

    /// Waits for the tasks or the deadline.
    Snapshot finish();

private:
    void start_read(std::size_t slot, std::string key, DeviceRead read, GpuNeeds needs, Task then = {});
    void choose_gpus(bool tasks_ended);
    bool waits_only_for_extras();
    bool run_phases(Deadline until);
    void wait_for_tasks();

    os::TaskPool& pool_;
    std::shared_ptr<os::ReadTurns> turns_;
    os::Folder root_;
    Request request_;
    Deadline deadline_;
    Deadline start_deadline_;
    Deadline choice_deadline_;

    std::mutex mutex_;
    bool over_ = false;
    std::size_t tasks_started_ = 0; // neither count has the tasks of run_if_quick
    std::atomic<std::size_t> tasks_ended_ = 0;
    Deadline quick_deadline_;
    int starting_ = 0;
    Deadline deadline_after_starts_;
    Snapshot snapshot_;
    std::vector<std::vector<Gpu>> devices_;
    std::optional<GpuNeeds> gpu_needs_; // set once, when the GPUs are chosen
    std::vector<WithNeeds> once_chosen_;
    std::vector<Task> follow_ups_;
    std::vector<Edit> if_late_;
    std::vector<Edit> at_end_;
};

} // namespace gpuward::sources

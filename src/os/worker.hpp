#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/result.hpp"
#include "base/units.hpp"
#include "base/wire.hpp"
#include "os/fd.hpp"

namespace gpuward::os {

constexpr const char* worker_name = "gpuward-reader";
/// What a worker gets beyond the deadline of its reads, to put its answer together.
constexpr Seconds reply_allowance{2};

/// A forked process that answers questions. A thread stuck in a driver keeps its process from ending and its pipes
/// from closing, so reads that can hang happen in here, where none of the program's descriptors are open.
class Worker {
public:
    using Responder = std::function<std::string(std::string_view question)>;

    /// `kept` are descriptors that `answer` needs. The worker ends with this object or with the program. `task`
    /// completes "the process that" in its errors.
    static Result<Worker> start(const Responder& answer, std::vector<int> kept = {},
                                std::string task = "reads the GPUs");

    Worker(Worker&&) noexcept = default;
    Worker& operator=(Worker&&) = delete;
    ~Worker();

    /// After a failure the worker is of no further use. After the `last` question it ends without being told.
    Result<std::string> ask(std::string_view question, Deadline deadline, bool last = false);

    // `ask` in two steps, for a caller that goes on with other work while the answer is late.
    Result<> send(std::string_view question, bool last = false);
    bool has_answered(Deadline deadline) const;
    Result<std::string> receive(Deadline deadline);

    // For a worker that holds something of which the caller must know that it is gone.
    void dismiss();
    /// After `dismiss`. Gives the status as waitpid does, or nothing if it is still there.
    std::optional<int> wait_for_end(Deadline deadline);
    int pid() const { return pid_; }

private:
    Worker(int pid, Fd channel, std::string task) : pid_(pid), channel_(std::move(channel)), task_(std::move(task)) {}
    Failure silence(int error) const;

    int pid_;
    Fd channel_;
    std::string task_;
    bool busy_ = false;
};

/// Does `work`, which returns a Result, in a worker of its own, so that a file that hangs costs only the timeout.
template <class Work>
auto in_worker(std::string task, Seconds timeout, const Work& work) -> decltype(work()) {
    auto worker = Worker::start([&](std::string_view) { return to_wire(work()); }, {}, std::move(task));
    if (!worker) return pass_on(worker);
    return worker->ask("", deadline_after(timeout), true).and_then(from_wire<decltype(work())>);
}

/// Within a worker's `Responder`, gives it as long again as the question allowed. Anywhere else it does nothing.
void ask_for_more_time();

/// For a forked helper: closes every other descriptor, and puts /dev/null on the standard three.
void close_all_but(std::vector<int> kept);

} // namespace gpuward::os

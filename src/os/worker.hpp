#pragma once

#include <functional>
#include <string>

#include "base/result.hpp"
#include "base/units.hpp"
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

    /// `kept` are descriptors that `answer` needs. The worker ends with this object or with the program.
    static Result<Worker> start(const Responder& answer, std::vector<int> kept = {});

    Worker(Worker&&) noexcept = default;
    Worker& operator=(Worker&&) = delete;
    ~Worker();

    /// After a failure the worker is of no further use. After the `last` question it ends without being told.
    Result<std::string> ask(std::string_view question, Deadline deadline, bool last = false);

private:
    Worker(int pid, Fd channel) : pid_(pid), channel_(std::move(channel)) {}

    int pid_;
    Fd channel_;
    bool busy_ = false;
};

/// Within a worker's `Responder`, gives it as long again as the question allowed. Anywhere else it does nothing.
void ask_for_more_time();

/// For a forked helper: closes every other descriptor, and puts /dev/null on the standard three.
void close_all_but(std::vector<int> kept);

} // namespace gpuward::os

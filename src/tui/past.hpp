#pragma once

#include <optional>

#include "model/snapshot.hpp"
#include "os/worker.hpp"
#include "sources/origin.hpp"
#include "tui/trace.hpp"

namespace gpuward::tui {

/// Reads what the monitor has recorded, in a worker of its own, and never waits for it.
class PastReader {
public:
    /// Forks the worker, so make it before any thread.
    PastReader(const sources::Origin& origin, Seconds read_timeout);

    bool is_reading() const { return due_.has_value(); }
    /// For the devices of this snapshot. It must not be reading.
    void ask(const Snapshot& snapshot, ChartPeriod period);
    /// Nothing while the answer is still to come. A worker that has failed or hung is asked no more.
    std::optional<Result<NodeTraces>> take_answer();

private:
    std::optional<os::Worker> worker_;
    Error failure_; // why there is no worker
    Seconds patience_;
    std::optional<Deadline> due_;
};

} // namespace gpuward::tui

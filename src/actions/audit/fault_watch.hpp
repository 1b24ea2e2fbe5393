#pragma once

#include <set>
#include <string>
#include <vector>

#include "history/conclusions.hpp"
#include "sources/collector.hpp"

namespace gpuward::audit {

/// Finds the faults of a run from one look before it and one after it. It needs no store, and writes to none.
class FaultWatch {
public:
    /// Takes the first look. The collector must outlive this.
    FaultWatch(sources::Collector& collector, Seconds read_timeout);

    /// It has the node's leases too, which spares a read for them.
    const Result<Snapshot>& first_look() const { return before_; }

    /// Takes the second look, and gives `evidence` its times and the events that befell its GPUs or these host PIDs.
    /// Returns what could not be looked at, for people.
    std::vector<std::string> finish(history::JobEvidence& evidence, const std::set<int>& pids);

private:
    sources::Collector& collector_;
    Seconds read_timeout_;
    Result<Snapshot> before_;
};

} // namespace gpuward::audit

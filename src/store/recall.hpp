#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/snapshot.hpp"
#include "store/fault_memory.hpp"

namespace gpuward::store {

struct RecallRequest {
    std::optional<std::string> folder;
    bool writes = false;
    Clock::time_point began{};        // when the snapshot's first reading was taken
    std::vector<Process> processes{}; // on the snapshot's GPUs, with their identity
    std::function<bool(const std::string& slot)> has_left_the_bus{};
};

/// Joins each of a run of snapshots with the store. What it cannot write there, it keeps for the next.
class Recall {
public:
    /// Gives the snapshot its past, its acknowledgements, the events that its log has lost, and Slurm's allocations.
    void complete(Snapshot& snapshot, const RecallRequest& request);

private:
    struct Joined;

    Joined join(Database* database, const Snapshot& snapshot, const RecallRequest& request) const;
    Result<Joined> join_with_store(const Snapshot& snapshot, const RecallRequest& request, bool writes,
                                   std::optional<Joined>& as_read) const;

    FaultMemory memory_;
    std::optional<std::string> based_on_; // the store's document when `memory_` was last taken from it
    std::vector<PastEvent> pending_;      // in `memory_`, and not yet in the store
    std::optional<WallTime> log_seen_, counters_seen_;
    bool was_troubled_ = false; // a lock that lasts is then not waited for at every sample
};

/// The ECC counters were seen then, and perhaps the log, which dates what the next look finds.
void note_look(Database& database, WallTime time, bool saw_the_log);

} // namespace gpuward::store

#pragma once

#include <set>

#include "model/snapshot.hpp"

namespace gpuward::audit {

/// Tells the driver's processes that came after some moment from those that were there already. It needs only the
/// host's PIDs, so it works in a container, but it cannot tell whose a newcomer is.
class Newcomers {
public:
    explicit Newcomers(const Snapshot& at_start) : there_at_start_(host_pids(at_start)) {}

    /// Forgets those that have left, as their PIDs may come back.
    void update(const Snapshot& now) {
        if (!now.processes_complete || !now.gpus_complete) return;
        std::erase_if(there_at_start_, [present = host_pids(now)](int pid) { return !present.contains(pid); });
    }
    bool includes(const Process& process) const { return process.pid && !there_at_start_.contains(*process.pid); }

private:
    static std::set<int> host_pids(const Snapshot& snapshot) {
        std::set<int> pids;
        for (const Process& process : snapshot.processes) {
            if (process.pid) pids.insert(*process.pid);
        }
        return pids;
    }

    std::set<int> there_at_start_;
};

} // namespace gpuward::audit

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/snapshot.hpp"
#include "store/fault_memory.hpp"

// What a snapshot shows that the past does not have yet. Nothing here reads or writes.
namespace gpuward::store {

struct Look {
    const Snapshot& snapshot;
    /// When the log and the ECC counters were last seen, which is the earliest that anything new in them can be.
    std::optional<WallTime> log_seen{}, counters_seen{};
    /// Another look has recorded something since this one began, so its counters and its list of GPUs may be older.
    bool is_stale = false;
    std::function<bool(const std::string& slot)> has_left_the_bus = [](const std::string&) { return false; };
    /// Whose work an event befell. `process` is the name that the kernel gave, if any.
    std::function<Holder(const PastEvent&, const std::string& process)> whose = [](const auto&, const auto&) {
        return Holder();
    };
};

/// Brings `memory` up to date, and returns what was new to it.
std::vector<PastEvent> notice(FaultMemory& memory, const Look& look);

} // namespace gpuward::store

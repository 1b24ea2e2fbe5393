#pragma once

#include <vector>

#include "model/past.hpp"
#include "model/stretch.hpp"
#include "store/database.hpp"

namespace gpuward::store {

/// Does nothing for evidence that is on record. A repeat within ten minutes raises the first one's count.
void add_event(Database& database, const PastEvent& event);

/// Those that were noticed in this time, oldest first.
std::vector<PastEvent> events_between(Database& database, WallTime since, WallTime until);

/// The faults that were this workload's own, and those of the hardware while it was there.
std::vector<PastEvent> events_befalling(Database& database, const std::vector<Stretch>& stretches);

/// What the checks began to find, and what they no longer find. Each problem has a key, as in Past::problems.
struct FindingChanges {
    std::vector<PastEvent> raised; // with its key as its `source`
    std::vector<std::string> cleared;

    bool empty() const { return raised.empty() && cleared.empty(); }
};

std::vector<std::string> recorded_problems(Database& database);
void record_findings(Database& database, const FindingChanges& changes);

} // namespace gpuward::store

#pragma once

#include <string>
#include <vector>

#include "model/snapshot.hpp"
#include "store/database.hpp"

namespace gpuward::store {

/// Whose work an event befell: the holder of the process that the kernel named, or else the only one who was on the
/// device. Empty where neither is sure. A holder that the event already has stands if it had GPUs at the time.
/// `database` may be null, and `processes` are those of now.
Holder holder_befallen(const PastEvent& event, const std::string& process_name, Database* database,
                       const Snapshot& snapshot, const std::vector<Process>& processes);

} // namespace gpuward::store

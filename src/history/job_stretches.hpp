#pragma once

#include <vector>

#include "history/job.hpp"
#include "model/stretch.hpp"
#include "store/database.hpp"

// Which stretches make up a job, and what they come to.
namespace gpuward::history {

/// Sorted by start, and empty for a job that is not known.
Result<std::vector<Stretch>> find_stretches(store::Database& database, const JobQuery& query);

/// The epilog knows that a job has ended before the monitor's next sample does, and writes its summary in between.
void close_uses_ended_by_epilog(std::vector<Stretch>& stretches);

/// The figures of them all. There must be at least one.
Stretch as_one(const std::vector<Stretch>& stretches);

} // namespace gpuward::history

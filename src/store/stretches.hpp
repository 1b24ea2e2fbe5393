#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/stretch.hpp"
#include "store/database.hpp"

// Who held the GPUs. What each sample changes has a small table of its own, so that a commit rewrites few pages.
namespace gpuward::store {

/// Replaces what was stored of it.
void save_open_stretch(Database& database, const Stretch& stretch);
/// Adds its allocation and its faults, and owes its record to the sinks. An allocation has a record only if it was
/// never used while the monitor ran. Closing a stretch again does nothing.
void close_stretch(Database& database, Stretch stretch);

/// Closes an allocation that held all its GPUs until `end`.
void end_allocation(Database& database, Stretch allocation, WallTime end, bool finished);
/// As its epilog does.
void end_job(Database& database, const std::string& job, WallTime end);

std::vector<Stretch> open_stretches(Database& database);
/// Those of them that are kept by the hooks.
std::vector<Stretch> open_job_allocations(Database& database);
std::optional<Stretch> closed_stretch(Database& database, std::int64_t id);

using VisitStretch = std::function<void(Stretch&)>;
/// Each that overlaps this time, open ones too, in no order.
void visit_stretches(Database& database, WallTime since, WallTime until, const VisitStretch& visit);

// These give open stretches too, and sort by start.

std::vector<Stretch> stretches_between(Database& database, WallTime since, WallTime until);
/// `name` is a job's number or SLUID, or the start of a pod's UID or a container's id, or a pod's name.
std::vector<Stretch> stretches_named(Database& database, WorkloadKind kind, const std::string& name);
/// The last stretch that had a process with this PID.
std::optional<Stretch> last_stretch_with_pid(Database& database, int pid);

} // namespace gpuward::store

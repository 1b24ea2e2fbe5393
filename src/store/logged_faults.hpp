#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/snapshot.hpp"
#include "store/fault_memory.hpp"

// What the kernel's log means to the history, and how its faults outlast the ring buffer.
namespace gpuward::store {

EventKind kind_of(const KernelEvent& event);
/// Empty where the line gives no address.
std::string device_named_by(const KernelEvent& event);
std::string describe_logged(const KernelEvent& event);
std::string describe_oom_kill(const OomKill& kill);
/// One hang shows on several rings and in several words. It is over once a reset has cured it.
bool continues_a_hang(const std::vector<KernelEvent>& log, std::size_t position);

bool is_of_same_boot(const FaultMemory& memory, const Snapshot& snapshot);

/// Only the last few of each kind are kept, so that no flood pushes out a fault of another kind.
void keep_logged(FaultMemory& memory, const KernelEvent& logged, const PastEvent& event);

/// Puts back the events that the log has lost, and marks those after `seen_until` as new.
void restore_log(KernelLog& log, const FaultMemory& memory, std::optional<std::uint64_t> seen_until);

} // namespace gpuward::store

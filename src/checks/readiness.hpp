#pragma once

#include <optional>
#include <vector>

#include "checks/checks.hpp"

// Whether a GPU may be handed out. Each answer is that of the checks, so it cannot differ from `gpuward check`.
namespace gpuward::checks {

enum class Readiness : std::uint8_t {
    working, // it does not fail `responsive` or `fabric`, so work can start on it, even to test its bad memory
    fit,     // no default check fails on it or is unknown
    idle,    // no idle check fails on it or is unknown, and no compute process could be hidden on it
};

/// For each GPU by index, the worst finding that keeps it from being ready; nothing where it is ready.
using Objections = std::vector<std::optional<Finding>>;

Needs needs_of(Readiness readiness, const config::Settings& settings);

/// Judges `gpus` alone. A finding about the node as a whole, such as a missing neighbour, counts against no GPU.
Objections objections_to(Readiness readiness, const Snapshot& snapshot, std::vector<int> gpus,
                         const config::Settings& settings);

/// For a view that has judged the node already: the worst of its findings for which `run` would pass the GPU over.
const Finding* unfitness_of(const Gpu& gpu, const std::vector<Finding>& findings);

/// Fills in each GPU's `idle`, `leased` and `process_count`, as far as the snapshot was taken for them.
void add_availability(Snapshot& snapshot, const config::Settings& settings);

/// Whether the driver's list of this GPU's compute processes is known to be whole.
bool compute_processes_known(const Snapshot& snapshot, const Gpu& gpu, const config::MemorySettings& idle);

} // namespace gpuward::checks

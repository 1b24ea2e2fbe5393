#pragma once

#include <optional>
#include <string>
#include <vector>

#include "slurm/drain_record.hpp"
#include "slurm/scontrol.hpp"

// When to drain and to resume. Nothing here reads or changes anything.
namespace gpuward::slurm {

/// "gpuward: ecc: GPU 5: 2 uncorrectable ECC errors (job 41000)": short, and plain ASCII. `findings` has a failure.
std::string drain_reason(const std::vector<Finding>& findings, std::string_view job);

bool is_our_reason(std::string_view reason);

/// The reason to drain with. Nothing where the node is out of service already; another's reason is kept.
std::optional<std::string> reason_to_set(const NodeState& state, const std::string& ours);

/// What still speaks against resuming, going by the checks and by how often it was resumed; nothing if all is well.
std::optional<std::string> obstacle_to_resuming(const DrainRecord& record, const std::vector<Finding>& findings,
                                                std::int64_t most_per_day, std::uint64_t now);

/// The times of the last day.
std::vector<std::uint64_t> recent_resumes(const DrainRecord& record, std::uint64_t now);

} // namespace gpuward::slurm

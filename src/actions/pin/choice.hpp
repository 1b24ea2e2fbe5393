#pragma once

#include <optional>
#include <string>
#include <vector>

#include "actions/pin/demand.hpp"

// Which GPUs to take. Leases are the caller's business.
namespace gpuward::pin {

/// From the best to the worst. The second choice is an integrated GPU, or one that would fail a disabled memory check.
enum class Grade : std::uint8_t { idle, second_choice, in_use, leased };

/// What the checks say of a demand's candidates in one snapshot.
struct Assessment {
    /// For each GPU by index, why its own state rules it out just now; nothing where it will do.
    std::vector<std::optional<std::string>> objections;
    /// Leases aside. All are `in_use` for a demand that names its GPUs, for which nobody looks.
    std::vector<Grade> grades;
};

constexpr std::string_view in_use_objection = "in use";

Assessment assess(const Demand& demand, const Snapshot& snapshot, const config::Settings& settings);

/// `leased` are the candidates that other runs have a right to. Prefers idle GPUs, then one hive and NUMA node, then
/// the tightest fit, which leaves whole hives for larger jobs.
std::optional<Gpus> choose(const Demand& demand, const Snapshot& snapshot, const Assessment& assessment,
                           const Gpus& leased);

} // namespace gpuward::pin

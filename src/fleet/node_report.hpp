#pragma once

#include <compare>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/json.hpp"
#include "model/finding.hpp"
#include "model/selftest.hpp"

namespace gpuward::fleet {

/// What nodes of one kind should have in common.
struct NodeProfile {
    std::string model;                                       // of most of its GPUs; empty with none
    std::vector<std::pair<std::string, std::string>> traits; // sorted; what is unknown is left out

    auto operator<=>(const NodeProfile&) const = default;
};

constexpr std::string_view gpu_count_trait = "GPU count";

struct GpuHeat {
    int index = 0;
    float temperature_c = 0;
    std::optional<float> busy_percent;
};

/// Speeds of one kind should be equal.
struct SpeedKind {
    Trial trial = Trial::memory;
    std::string setup;

    auto operator<=>(const SpeedKind&) const = default;
};

/// The GPUs on which each check came to a verdict; none for the node as a whole.
using JudgedGpus = std::map<std::string, std::set<int>>;

/// The part of one `check --json` report that a fleet needs.
struct NodeReport {
    std::string host;
    std::string time;
    std::vector<Finding> problems;
    std::optional<NodeProfile> profile; // none without an inventory
    std::vector<GpuHeat> heat;          // one for each device
    std::map<SpeedKind, double> speeds; // of a self-test: the median of its GPUs
    JudgedGpus coverage;
    std::string label; // what a launcher put before it: a host's name, or a task's number
};

Result<NodeReport> read_node_report(const Json& document);

} // namespace gpuward::fleet

#pragma once

#include <span>
#include <string>
#include <vector>

#include "actions/pin/demand.hpp"

namespace gpuward::pin {

/// All that `run` does to a command's surroundings.
struct PinPlan {
    struct Device {
        int index = 0;
        std::string id;
        std::string name;
        bool leased = true; // false for a rank's peers
    };

    std::vector<Device> gpus; // in the order that the command sees them
    bool shared = false;
    std::optional<LocalRank> rank;
    visibility::Changes variables;
    std::vector<int> cpus;
    std::vector<int> numa_nodes;
    std::vector<std::string> hidden_files;
    std::vector<std::string> warnings;
};

PinPlan make_plan(const PinRequest& request, const Demand& demand, const Gpus& chosen, const Snapshot& snapshot,
                  const visibility::Machine& machine, const Environment& environment);

std::string plan_text(const PinPlan& plan, std::span<const std::string> command);
std::string plan_json(const PinPlan& plan, std::span<const std::string> command);

} // namespace gpuward::pin

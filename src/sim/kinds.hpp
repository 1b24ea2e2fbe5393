#pragma once

#include <span>
#include <string_view>

#include "base/result.hpp"
#include "sim/workloads.hpp"

namespace gpuward::sim {

struct NodePreset {
    std::string_view name;
    std::string_view summary;
    SimNode (*make)();
    void (*add_work)(SimNode&) = add_cluster_work; // null for none
};

/// The first is the default.
std::span<const NodePreset> node_kinds();

struct DriverPreset {
    std::string_view name;
    std::string_view summary;
    Driver driver;
};

std::span<const DriverPreset> driver_kinds();
bool supports(Driver driver, const SimNode& node);
/// An unknown name, or a driver that is too old for the node's GPUs, is a usage error.
Result<> set_driver(SimNode& node, std::string_view name);

/// Ignores case. An unknown name is a usage error that lists the kinds.
Result<SimNode> make_node(std::string_view kind);

} // namespace gpuward::sim

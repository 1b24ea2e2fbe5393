#pragma once

#include <span>
#include <string_view>

#include "base/result.hpp"
#include "sim/node.hpp"

namespace gpuward::sim {

struct NodeKind {
    std::string_view name;
    std::string_view summary;
    Node (*make)();
};

/// The first is the default.
std::span<const NodeKind> node_kinds();

struct DriverKind {
    std::string_view name;
    std::string_view summary;
    Driver driver;
};

std::span<const DriverKind> driver_kinds();
bool supports(Driver driver, const Node& node);
/// An unknown name, or a driver that is too old for the node's GPUs, is a usage error.
Result<> set_driver(Node& node, std::string_view name);

/// Ignores case. An unknown name is a usage error that lists the kinds.
Result<Node> make_node(std::string_view kind);

} // namespace gpuward::sim

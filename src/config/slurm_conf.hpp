#pragma once

#include <string>
#include <vector>

#include "config/slurm_file.hpp"

// Of slurm.conf we need only a node's Gres=, which says how many of its GPUs Slurm takes, and in which order.
namespace gpuward::config {

/// "gpu:a100:4".
struct NodeResource {
    std::string name; // both in lower case
    std::string type;
    std::size_t count = 0;
};

/// In Slurm's order, each type once. Empty where no line gives the node any, as for a dynamic node.
Result<std::vector<NodeResource>> parse_node_resources(std::string_view text, const std::string& file,
                                                       std::string_view node, const TextSource& included);

} // namespace gpuward::config

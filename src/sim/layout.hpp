#pragma once

#include "base/result.hpp"
#include "sim/node.hpp"
#include "sim/tree.hpp"
#include "sources/origin.hpp"

namespace gpuward::sim {

/// The node's sys, proc, dev and etc, in the kernel's formats, as they are `elapsed` after the start.
Tree lay_out(const SimNode& node, Seconds elapsed = Seconds{0});

/// The node as a source of readings. The first sample is always the same; later ones move with time.
sources::Origin origin_of(SimNode node);

/// Into a folder that is new or empty. Device nodes become empty files.
Result<> write_tree(const Tree& tree, const std::string& folder);

} // namespace gpuward::sim

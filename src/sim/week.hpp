#pragma once

#include "sim/node.hpp"
#include "store/database.hpp"

namespace gpuward::sim {

/// Records a week that ends now, with a story for each conclusion of `job`, as the monitor and the hooks would have.
void simulate_week(const SimNode& node, store::Database& database);

} // namespace gpuward::sim

#pragma once

#include "collectives/conclusions.hpp"
#include "render/table.hpp"

namespace gpuward::collectives {

/// A `check` report with `suspects` and `runs`, on one line.
std::string collectives_json(const CollectivesReport& report);

/// A matrix or table of bandwidths, the findings, and the suspects as a Slurm host list.
std::string collectives_text(const CollectivesReport& report, const Display& display);

} // namespace gpuward::collectives

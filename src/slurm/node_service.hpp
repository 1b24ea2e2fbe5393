#pragma once

#include "slurm/node_checks.hpp"

// The only code that takes a node out of service, or puts it back.
namespace gpuward::slurm {

void drain_node(const HookRequest& request, const std::vector<Finding>& findings, const HookLog& log);

/// `findings` must be fresh results of the default checks.
void resume_node_if_healthy(const HookRequest& request, std::vector<Finding> findings, NodeChecks& checks,
                            const HookLog& log);

} // namespace gpuward::slurm

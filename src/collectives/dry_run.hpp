#pragma once

#include "collectives/runner.hpp"

// These print the planned launches on standard output. Retries depend on results, so they are not shown.
namespace gpuward::collectives {

void print_plan(const CampaignPlan& plan, const RunnerSettings& settings);
void print_plan_json(const CampaignPlan& plan, const RunnerSettings& settings);

} // namespace gpuward::collectives

#pragma once

#include "collectives/runner.hpp"

// The launches of the survey, on standard output. Retries depend on results, and are not among them.
namespace gpuward::collectives {

void print_plan(const CampaignPlan& plan, const RunnerSettings& settings);
void print_plan_json(const CampaignPlan& plan, const RunnerSettings& settings);

} // namespace gpuward::collectives

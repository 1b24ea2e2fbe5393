#pragma once

#include "cli/context.hpp"
#include "collectives/runner.hpp"

// What the options of `collectives` ask for, with the defaults filled in.
namespace gpuward::cli::collectives_cli {

Result<collectives::Thresholds> thresholds_of(const args::Arguments& arguments);
/// Empty where none is named.
Result<std::vector<std::string>> operations_of(const args::Arguments& arguments);
Result<collectives::CampaignPlan> plan_of(const args::Arguments& arguments, const Environment& caller);
Result<collectives::RunnerSettings> settings_of(const Context& context, const args::Arguments& arguments,
                                                const Hosts& hosts, const Environment& caller);

} // namespace gpuward::cli::collectives_cli

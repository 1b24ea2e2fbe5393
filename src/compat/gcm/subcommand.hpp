#pragma once

#include "compat/gcm/parameters.hpp"
#include "model/snapshot.hpp"
#include "sources/origin.hpp"

namespace gpuward::gcm {

struct Invocation {
    std::string_view name; // the subcommand's
    Values values;
    sources::Origin origin;
    std::string features_file; // the kill switches; empty for none
};

struct Subcommand {
    std::string_view name;
    std::string_view summary;
    std::vector<Parameter> (*parameters)(std::string_view name);
    Result<int> (*run)(const Invocation&);
};

std::vector<Parameter> smi_check_parameters(std::string_view name);
Result<int> run_smi_checks(const Invocation& invocation);

std::vector<Parameter> collective_check_parameters(std::string_view name);
Result<int> run_collective_check(const Invocation& invocation);

std::vector<Parameter> monitor_parameters(std::string_view name);
Result<int> run_monitor(const Invocation& invocation);

/// GCM has a subcommand for NVIDIA and one for AMD, which serves Hygon too.
bool is_for_nvidia(std::string_view subcommand);

/// The GPUs of the subcommand's vendor. It fails where there is none.
Result<std::vector<const Gpu*>> gpus_served_by(std::string_view subcommand, const Snapshot& snapshot);

} // namespace gpuward::gcm

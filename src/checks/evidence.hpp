#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checks/acknowledged.hpp"
#include "checks/checks.hpp"
#include "checks/kernel_events.hpp"
#include "config/gres.hpp"
#include "model/snapshot.hpp"

namespace gpuward::checks {

/// What checks need that is not in a snapshot.
struct Surroundings {
    Result<Acknowledged> acknowledged;
    Result<std::optional<config::Gres>> gres;
    KernelEvents log;
    std::string boot; // differs after each reboot; empty where it is not known
    std::optional<double> uptime_s;
};

/// All that `judge` goes by.
struct Evidence : Surroundings {
    Snapshot snapshot;
    std::vector<int> gpus; // those to judge, ascending
    CheckList named;       // see CheckRequest
    bool confined = false; // the caller is not root, or is in a container or a job, so things can be hidden from it
};

} // namespace gpuward::checks

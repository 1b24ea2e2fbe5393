#pragma once

#include <string>
#include <vector>

#include "health/checker.hpp"

// `check --ack` and `check --unack`.
namespace gpuward::health {

struct AckRequest {
    std::string selectors{};          // empty for the whole node
    std::vector<std::string> names{}; // of checks; empty for all
    std::optional<KernelLog> saved_log{};
    std::string note{};
    bool dry_run = false;
};

struct AckOutcome {
    std::vector<Finding> accepted; // the warnings and failures that no longer count
    std::vector<Finding> left;     // those that still do
    std::string summary;
};

Result<AckOutcome> acknowledge(sources::Collector& collector, const config::Settings& settings,
                               const AckRequest& request);

/// Takes back every acknowledgement of counters, of the log and of the inventory.
Result<> take_back_acknowledgements(const sources::Origin& origin, const std::string& note);

} // namespace gpuward::health

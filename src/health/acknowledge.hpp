#pragma once

#include <map>
#include <set>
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
    /// After a self-test, the checks that each GPU has just passed. It must have all GPUs that are acknowledged.
    std::optional<std::map<std::string, std::set<std::string>>> tested{};
};

struct AckOutcome {
    std::vector<Finding> accepted; // the warnings and failures that no longer count
    std::vector<Finding> left;     // those that still do
    std::string summary;
};

/// Whether the caller may write acknowledgements.
Result<> check_that_it_can_be_kept(const sources::Origin& origin);

Result<AckOutcome> acknowledge(sources::Collector& collector, const config::Settings& settings,
                               const AckRequest& request);

/// Takes back every acknowledgement of counters, of the log and of the inventory.
Result<> take_back_acknowledgements(const sources::Origin& origin, const std::string& note);

} // namespace gpuward::health

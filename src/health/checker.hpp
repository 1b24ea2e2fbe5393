#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checks/checks.hpp"
#include "checks/report.hpp"
#include "sources/collector.hpp"

namespace gpuward::health {

struct CheckRequest {
    checks::CheckList checks = checks::standard_checks();
    /// Checks that the caller asked for by name. One of these that lacks privilege is `unknown`; any other is skipped.
    checks::CheckList named{};
    std::optional<KernelLog> saved_log{}; // a saved dmesg or journal, in place of the node's log
    bool with_inventory = true;           // `run` also reads what the JSON report's inventory holds
    bool remembers = false;               // the faults that a snapshot shows are written to the history
};

/// A set of checks with their settings. It knows what snapshot they need, and judges one.
class Checker {
public:
    explicit Checker(config::Settings settings, CheckRequest request = {})
        : settings_(std::move(settings)), request_(std::move(request)) {}

    /// For a snapshot that `judge` can take, and that holds `more` too.
    sources::Request request(Needs more = Needs::nothing) const;

    /// Reads nothing. `gpus` are indexes into the snapshot. With none given, all are judged.
    checks::Report judge(Snapshot snapshot, std::optional<std::vector<int>> gpus = {}) const;

    /// Takes a snapshot, applies `selectors` (empty for all) and judges it.
    /// It fails only on a bad selector: where no snapshot can be had, the report says so.
    Result<checks::Report> run(sources::Collector& collector, std::string_view selectors = {}) const;

    /// A snapshot, and the indexes of the GPUs that the selectors name in it.
    Result<std::pair<Snapshot, std::vector<int>>> look(sources::Collector& collector, std::string_view selectors,
                                                       Needs more) const;

private:
    config::Settings settings_;
    CheckRequest request_;
};

} // namespace gpuward::health

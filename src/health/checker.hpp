#pragma once

#include <memory>
#include <optional>
#include <string>

#include "checks/checks.hpp"
#include "checks/report.hpp"
#include "sources/collector.hpp"

namespace gpuward::health {

class Gatherer;

struct CheckRequest {
    checks::CheckList checks = checks::standard_checks();
    /// Checks that the caller asked for by name. One of these that lacks privilege is `unknown`; any other is skipped.
    checks::CheckList named{};
    std::optional<std::string> state_folder{};    // where acknowledgements are
    std::optional<std::string> kernel_log_file{}; // a saved dmesg or journal, in place of the node's log
    bool with_inventory = true;                   // `run` also reads what the JSON report's inventory holds
};

/// Gathers what checks need beside a snapshot (acknowledgements, the kernel's log, gres.conf) and runs them.
/// Keep one for repeated runs: it reads only the new part of the log. Not thread-safe.
class Checker {
public:
    Checker(sources::Origin origin, config::Settings settings, CheckRequest request = {});
    Checker(Checker&&) noexcept;
    Checker& operator=(Checker&&) noexcept;
    ~Checker();

    /// What a snapshot must hold for `judge`.
    Needs needs() const;
    /// `gpus` are indexes into the snapshot. With none given, all are judged.
    checks::Report judge(Snapshot snapshot, std::optional<std::vector<int>> gpus = {});
    /// Takes a snapshot by the settings' read_timeout, applies `selectors` (empty for all) and judges it.
    /// It fails only on a bad selector: where no snapshot can be had, the report says so.
    Result<checks::Report> run(sources::Collector& collector, std::string_view selectors = {});

    /// Records the inventory, counters and log position of these GPUs (empty for the node) in the state folder.
    /// Returns a line that says what was recorded.
    Result<std::string> acknowledge(sources::Collector& collector, std::string_view selectors = {});

private:
    Result<checks::Evidence> gather(sources::Collector& collector, std::string_view selectors);
    checks::Evidence finish_gathering(Snapshot snapshot, std::optional<std::vector<int>> gpus);
    checks::Report report_on(checks::Evidence evidence) const;

    sources::Origin origin_;
    config::Settings settings_;
    CheckRequest request_;
    std::unique_ptr<Gatherer> gatherer_;
};

} // namespace gpuward::health

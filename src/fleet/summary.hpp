#pragma once

#include "fleet/fleet.hpp"
#include "render/check_views.hpp"

namespace gpuward::fleet {

struct FleetSummary {
    std::vector<Finding> findings;             // the worst first
    std::map<Verdict, Hosts> hosts_by_verdict; // by each node's own checks
    Hosts silent;
    std::vector<std::string> errors; // the first few garbled lines
    std::size_t garbled_lines = 0;

    Verdict verdict() const { return cluster_verdict(findings); }
    const Hosts& hosts_with(Verdict own) const { return hosts_by_verdict.at(own); }
    /// How many nodes gave a report.
    std::size_t answers() const;
};

FleetSummary summarise(const Fleet& fleet);

/// A `check` report whose results have hosts, on one line.
std::string fleet_json(const FleetSummary& summary);
std::string fleet_text(const FleetSummary& summary, const Display& display);

} // namespace gpuward::fleet

#pragma once

#include "collectives/campaign.hpp"
#include "render/host_findings.hpp"

namespace gpuward::collectives {

struct CollectivesReport {
    Hosts hosts;
    std::vector<Run> runs;
    std::vector<Finding> findings; // the worst first
    Hosts suspects;                // the nodes that a fault was put on
    std::vector<Hosts> bad_links;
    int rounds = 0; // 0 for saved outputs
    bool interrupted = false;

    Verdict verdict() const { return cluster_verdict(findings); }
};

CollectivesReport conclude_campaign(Campaign campaign);

/// For runs that cannot be retried: judges them, and has a finding for each.
CollectivesReport conclude_saved_runs(std::vector<Run> runs, const Thresholds& thresholds);

} // namespace gpuward::collectives

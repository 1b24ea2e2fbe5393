#pragma once

#include "collectives/campaign.hpp"
#include "render/check_views.hpp"

namespace gpuward::collectives {

struct CollectivesReport {
    Hosts hosts;
    std::vector<Run> runs;
    std::vector<Finding> findings; // the worst first
    Hosts suspects;                // the nodes that were found faulty
    std::vector<Hosts> bad_links;
    int rounds = 0; // 0 for saved outputs
    bool interrupted = false;

    Verdict verdict() const { return cluster_verdict(findings); }
};

CollectivesReport conclude_campaign(Campaign campaign);

/// Saved runs cannot be retried, so each is judged by itself and gets one finding.
CollectivesReport conclude_saved_runs(std::vector<Run> runs, const Thresholds& thresholds);

} // namespace gpuward::collectives

#pragma once

#include <functional>

#include "collectives/diagnosis.hpp"
#include "collectives/judge.hpp"

// Tests the planned pairs, then retries until each fault is traced to a node or a link. The caller runs each round.
namespace gpuward::collectives {

struct CampaignPlan {
    Hosts hosts;
    Coverage coverage = Coverage::neighbours;
    Thresholds thresholds{};
    bool retry = true;
};

struct RoundOrder {
    PairingRound pairings;
    int number = 0;       // from 1
    int rounds_ahead = 0; // how many are planned after this one
    bool is_retry = false;
};

struct RoundResult {
    std::vector<std::vector<Run>> runs; // for each pairing, one for each operation; not yet judged
    bool interrupted = false;
};

using RoundRunner = std::function<RoundResult(const RoundOrder&)>;

struct Campaign {
    Hosts hosts;
    std::vector<Run> runs; // judged
    Diagnosis diagnosis;   // its trials hold indexes into `runs`
    int rounds = 0;
    bool interrupted = false;
};

Campaign run_campaign(const CampaignPlan& plan, const RoundRunner& run_round);

Hosts hosts_of(const Pairing& pairing, const Hosts& all);

} // namespace gpuward::collectives

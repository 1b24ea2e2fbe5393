#pragma once

#include <map>
#include <span>
#include <vector>

#include "collectives/survey.hpp"
#include "model/finding.hpp"

// Works out from the pairings' verdicts which nodes and links are at fault. It runs nothing.
namespace gpuward::collectives {

/// One pairing's runs in one round.
struct GroupTrial {
    Pairing pairing;
    Verdict verdict = Verdict::pass;
    std::size_t run = 0; // the index of the worst of these runs
};

/// Every trial of one pairing.
struct PairingHistory {
    GroupTrial latest;
    GroupTrial worst;
    int trials = 0;
};

enum class HostStatus : std::uint8_t {
    untried,
    good,     // it passed, and is not faulty
    faulty,   // the fault follows it from partner to partner, or shows when it runs alone
    unproven, // it has not passed, and the fault could be another's
};

struct Diagnosis {
    std::map<Pairing, PairingHistory> history; // by sorted pairing
    std::vector<std::vector<int>> partners;    // by host
    std::vector<HostStatus> statuses;          // by host
    bool any_pair_passed = false;

    const PairingHistory* history_of(Pairing pairing) const;
    bool is(int host, HostStatus status) const { return statuses[host] == status; }
    std::vector<int> hosts_that_are(HostStatus status) const;
    std::vector<int> good_partners_of(int host) const;
};

Diagnosis diagnose(int hosts, std::span<const GroupTrial> trials);

/// Plans the next round that could trace a fault to a node or a link. It is empty when there is no more to learn.
PairingRound plan_retries(const Diagnosis& diagnosis);

/// For hosts that are tested alone, retries each launch that gave no result, provided that some other host passed.
PairingRound plan_retries_alone(const Diagnosis& diagnosis);

} // namespace gpuward::collectives

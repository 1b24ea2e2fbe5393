#include "collectives/diagnosis.hpp"

#include <algorithm>

namespace gpuward::collectives {
namespace {

void record_trial(Diagnosis& diagnosis, const GroupTrial& trial) {
    const Pairing pairing = trial.pairing.sorted();
    PairingHistory& history = diagnosis.history[pairing];
    if (history.trials++ == 0) {
        history.worst = history.latest = trial;
        if (!pairing.alone()) {
            diagnosis.partners[pairing.first].push_back(pairing.second);
            diagnosis.partners[pairing.second].push_back(pairing.first);
        }
    }
    // A launch that was refused says nothing about the hosts, so the earlier result stands.
    if (trial.verdict != Verdict::unknown) history.latest = trial;
    if (is_fault(trial.verdict) && history.worst.verdict != Verdict::fail) history.worst = trial;

    for (const int host : {pairing.first, pairing.second}) {
        if (host < 0) continue;
        if (diagnosis.is(host, HostStatus::untried)) diagnosis.statuses[host] = HostStatus::unproven;
        if (trial.verdict == Verdict::pass && !pairing.alone()) diagnosis.statuses[host] = HostStatus::good;
    }
    diagnosis.any_pair_passed |= trial.verdict == Verdict::pass && !pairing.alone();
}

/// Returns the host's faults with good partners, less its passes. A single fault gives 0, as it could be the link's.
int excess_faults(const Diagnosis& diagnosis, int host) {
    int faults = 0;
    int passes = 0;
    for (const int partner : diagnosis.partners[host]) {
        const Verdict verdict = diagnosis.history_of({host, partner})->latest.verdict;
        faults += is_fault(verdict) && diagnosis.is(partner, HostStatus::good) ? 1 : 0;
        passes += verdict == Verdict::pass ? 1 : 0;
    }
    return faults < 2 ? 0 : faults - passes;
}

/// The clearest cases go first, since a host that is found faulty no longer counts against its partners.
void blame_by_partners(Diagnosis& diagnosis) {
    std::vector<std::pair<int, int>> cases;
    for (int host = 0; host < static_cast<int>(diagnosis.statuses.size()); ++host) {
        if (const int weight = excess_faults(diagnosis, host); weight > 0) cases.emplace_back(-weight, host);
    }
    std::sort(cases.begin(), cases.end());
    for (const auto& [order, host] : cases) {
        if (excess_faults(diagnosis, host) > 0) diagnosis.statuses[host] = HostStatus::faulty;
    }
}

/// If every host fails when run alone, the setup is the likelier cause, so no host is blamed.
void blame_by_runs_alone(Diagnosis& diagnosis) {
    std::vector<int> failed;
    bool any_passed = false;
    for (const auto& [pairing, history] : diagnosis.history) {
        if (!pairing.alone()) continue;
        if (is_fault(history.latest.verdict)) failed.push_back(pairing.first);
        if (history.latest.verdict != Verdict::pass) continue;
        any_passed = true;
        if (diagnosis.partners[pairing.first].empty()) diagnosis.statuses[pairing.first] = HostStatus::good;
    }
    if (!any_passed && diagnosis.statuses.size() > 1) return;
    for (const int host : failed) diagnosis.statuses[host] = HostStatus::faulty;
}

} // namespace

const PairingHistory* Diagnosis::history_of(Pairing pairing) const {
    const auto found = history.find(pairing.sorted());
    return found == history.end() ? nullptr : &found->second;
}

std::vector<int> Diagnosis::hosts_that_are(HostStatus status) const {
    std::vector<int> hosts;
    for (int host = 0; host < static_cast<int>(statuses.size()); ++host) {
        if (is(host, status)) hosts.push_back(host);
    }
    return hosts;
}

std::vector<int> Diagnosis::good_partners_of(int host) const {
    std::vector<int> good_partners = partners[host];
    std::erase_if(good_partners, [&](int partner) { return !is(partner, HostStatus::good); });
    return good_partners;
}

Diagnosis diagnose(int hosts, std::span<const GroupTrial> trials) {
    Diagnosis diagnosis;
    diagnosis.partners.resize(hosts);
    diagnosis.statuses.resize(hosts, HostStatus::untried);
    for (const GroupTrial& trial : trials) record_trial(diagnosis, trial);
    blame_by_partners(diagnosis);
    blame_by_runs_alone(diagnosis);
    return diagnosis;
}

} // namespace gpuward::collectives

#include <algorithm>

#include "collectives/diagnosis.hpp"

namespace gpuward::collectives {
namespace {

constexpr std::size_t most_unproven_partners = 3;

class RoundBuilder {
public:
    explicit RoundBuilder(const Diagnosis& diagnosis) : diagnosis_(diagnosis), busy_(diagnosis.statuses.size()) {}

    bool is_free(int host) const { return host < 0 || !busy_[host]; }

    void add(Pairing pairing) {
        if (!is_free(pairing.first) || !is_free(pairing.second)) return;
        busy_[pairing.first] = true;
        if (!pairing.alone()) busy_[pairing.second] = true;
        round.push_back(pairing);
    }

    /// Pairs each host with the first free candidate that it has not met.
    void match(std::span<const int> hosts, std::span<const int> candidates) {
        for (const int host : hosts) {
            while (!candidates.empty() && !is_free(candidates.front())) candidates = candidates.subspan(1);
            if (!is_free(host)) continue;
            const auto partner = std::ranges::find_if(candidates, [&](int other) {
                return other != host && is_free(other) && diagnosis_.history_of({host, other}) == nullptr;
            });
            if (partner != candidates.end()) add({host, *partner});
        }
    }

    PairingRound round;

private:
    const Diagnosis& diagnosis_;
    std::vector<bool> busy_;
};

std::vector<int> undecided_hosts(const Diagnosis& diagnosis) {
    std::vector<int> hosts = diagnosis.hosts_that_are(HostStatus::untried);
    for (const int host : diagnosis.hosts_that_are(HostStatus::unproven)) hosts.push_back(host);
    return hosts;
}

/// While no host is known to be good, tries other partners first, and then each host alone.
void seek_a_good_pair(const Diagnosis& diagnosis, RoundBuilder& builder) {
    const std::vector<int> hosts = undecided_hosts(diagnosis);
    const auto& history = diagnosis.history;
    const bool any_fault =
        std::ranges::any_of(history, [](const auto& entry) { return is_fault(entry.second.latest.verdict); });
    std::vector<int> seeking = hosts;
    std::erase_if(seeking, [&](int host) { return diagnosis.partners[host].size() >= most_unproven_partners; });
    builder.match(seeking, seeking);
    if (!builder.round.empty() || !any_fault) return;
    for (const int host : hosts) {
        if (diagnosis.history_of({host}) == nullptr) builder.add({host});
    }
}

/// Two good partners are enough, unless one showed a fault and the other's launch gave no result.
bool is_worth_another_try(const Diagnosis& diagnosis, int host) {
    const std::vector<int> good_partners = diagnosis.good_partners_of(host);
    const bool any_fault = std::ranges::any_of(
        good_partners, [&](int partner) { return is_fault(diagnosis.history_of({host, partner})->latest.verdict); });
    return good_partners.size() < (any_fault ? 3U : 2U);
}

void retry_against_good_hosts(const Diagnosis& diagnosis, RoundBuilder& builder) {
    // Two good hosts that did not pass together get a second try, to tell a bad link from a one-off failure.
    for (const auto& [pairing, history] : diagnosis.history) {
        if (pairing.alone() || history.trials > 1 || history.latest.verdict == Verdict::pass) continue;
        if (diagnosis.is(pairing.first, HostStatus::good) && diagnosis.is(pairing.second, HostStatus::good))
            builder.add(pairing);
    }
    std::vector<int> hosts = undecided_hosts(diagnosis);
    std::erase_if(hosts, [&](int host) { return !is_worth_another_try(diagnosis, host); });
    std::vector<int> good = diagnosis.hosts_that_are(HostStatus::good);
    std::ranges::stable_sort(
        good, [&](int left, int right) { return diagnosis.partners[left].size() < diagnosis.partners[right].size(); });
    builder.match(hosts, good);
}

} // namespace

PairingRound plan_retries(const Diagnosis& diagnosis) {
    RoundBuilder builder(diagnosis);
    if (diagnosis.any_pair_passed) {
        retry_against_good_hosts(diagnosis, builder);
    } else {
        seek_a_good_pair(diagnosis, builder);
    }
    return std::move(builder.round);
}

PairingRound plan_retries_alone(const Diagnosis& diagnosis) {
    PairingRound round;
    if (diagnosis.hosts_that_are(HostStatus::good).empty()) return round;
    for (const auto& [pairing, history] : diagnosis.history) {
        if (history.trials == 1 && history.latest.verdict == Verdict::unknown) round.push_back(pairing);
    }
    return round;
}

} // namespace gpuward::collectives

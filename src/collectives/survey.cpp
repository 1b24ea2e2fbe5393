#include "collectives/survey.hpp"

#include <algorithm>

namespace gpuward::collectives {
namespace {

/// Uses the circle method for round-robin schedules: host 0 is fixed, and the others move one place each round.
PairingRound round_robin_round(int hosts, int round) {
    const int circle = hosts - 1 + hosts % 2;
    const auto seat = [&](int step) { return 1 + (round + step + circle) % circle; };
    PairingRound pairings{{0, seat(0)}};
    for (int step = 1; step <= circle / 2; ++step) pairings.push_back(Pairing{seat(step), seat(-step)}.sorted());
    std::erase_if(pairings, [&](const Pairing& pairing) { return pairing.second >= hosts; });
    std::sort(pairings.begin(), pairings.end());
    return pairings;
}

} // namespace

int survey_round_count(Coverage coverage, int hosts) {
    return coverage == Coverage::all_pairs ? hosts - 1 + hosts % 2 : 1;
}

PairingRound survey_round(Coverage coverage, int hosts, int round) {
    if (coverage == Coverage::all_pairs) return round_robin_round(hosts, round);
    PairingRound pairings;
    for (int host = 0; coverage == Coverage::single && host < hosts; ++host) pairings.push_back({host});
    for (int host = 0; coverage == Coverage::neighbours && host + 1 < hosts; host += 2)
        pairings.push_back({host, host + 1});
    return pairings;
}

} // namespace gpuward::collectives

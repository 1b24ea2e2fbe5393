#pragma once

#include <compare>
#include <cstdint>
#include <vector>

// The rounds that are planned before any result is in. Hosts go by their place in the list.
namespace gpuward::collectives {

/// Two hosts, or one alone.
struct Pairing {
    int first = 0;
    int second = -1;

    bool alone() const { return second < 0; }
    Pairing sorted() const { return alone() || first < second ? *this : Pairing{second, first}; }
    auto operator<=>(const Pairing&) const = default;
};

/// No host is in a round twice, so its pairings can run side by side.
using PairingRound = std::vector<Pairing>;

enum class Coverage : std::uint8_t {
    single,     // each host alone
    neighbours, // 1 with 2, 3 with 4; an odd last host waits for a partner that has passed
    all_pairs,
};

/// Testing all pairs of more hosts than this would take millions of runs.
constexpr int most_hosts_for_all_pairs = 2048;

int survey_round_count(Coverage coverage, int hosts);
/// `round` counts from 0.
PairingRound survey_round(Coverage coverage, int hosts, int round);

} // namespace gpuward::collectives

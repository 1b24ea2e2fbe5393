#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "collectives/conclusions.hpp"

namespace gpuward::collectives {
namespace {

enum class Planted : std::uint8_t { slow, wrong, hang, crash };

/// A fabric whose healthy pairs differ by a few percent.
struct SimulatedFabric {
    SimulatedFabric(int size, unsigned seed) : random(seed) {
        for (int host = 0; host < size; ++host) hosts.push_back(fmt::format("n{:04}", host));
    }

    Run run(const Pairing& pairing) {
        Run result{hosts_of(pairing, hosts), "all_reduce"};
        result.average = 290 + static_cast<double>(random() % 2000) / 100;
        const bool stumbles = stumbling.erase(pairing.sorted()) > 0;
        if (stumbles || bad_links.contains(pairing.sorted())) result.average = 100;
        for (const int host : {pairing.first, pairing.second}) {
            const auto fault = faults.find(host);
            if (fault == faults.end()) continue;
            if (fault->second == Planted::slow) *result.average *= 0.6;
            if (fault->second == Planted::wrong) result.outcome = RunOutcome::wrong_data;
            if (fault->second == Planted::hang) result.outcome = RunOutcome::hung;
            if (fault->second == Planted::crash) result.outcome = RunOutcome::crashed;
        }
        return result;
    }

    CollectivesReport test(Coverage coverage, Thresholds thresholds = {}) {
        return conclude_campaign(run_campaign({hosts, coverage, thresholds}, [&](const RoundOrder& order) {
            RoundResult result;
            std::set<int> busy;
            for (const Pairing& pairing : order.pairings) {
                EXPECT_TRUE(busy.insert(pairing.first).second &&
                            (pairing.alone() || busy.insert(pairing.second).second));
                result.runs.push_back({run(pairing)});
            }
            return result;
        }));
    }

    Hosts bad_hosts() const {
        Hosts names;
        for (const auto& [host, fault] : faults) names.push_back(hosts[host]);
        return names;
    }

    std::mt19937 random;
    Hosts hosts;
    std::map<int, Planted> faults;
    std::set<Pairing> bad_links;
    std::set<Pairing> stumbling; // slow once
};

TEST(Campaign, NamesOnePercentOfAThousandHostsInThreeRounds) {
    for (unsigned seed = 0; seed < 12; ++seed) {
        SimulatedFabric fabric(1024 + static_cast<int>(seed % 4 == 3), seed);
        if (seed % 2 == 1) fabric.faults = {{6, Planted::slow}, {7, Planted::hang}}; // partners in the first round
        while (fabric.faults.size() < 10)
            fabric.faults[static_cast<int>(fabric.random() % 1024)] = static_cast<Planted>(fabric.random() % 4);
        const CollectivesReport report = fabric.test(Coverage::neighbours);
        EXPECT_EQ(report.suspects, fabric.bad_hosts()) << "seed " << seed;
        EXPECT_LE(report.rounds, 3) << "seed " << seed;
        EXPECT_EQ(report.findings.size(), 11U) << "seed " << seed;
    }
}

TEST(Campaign, NamesAnySetOfBadHostsInASmallFleet) {
    for (const Coverage coverage : {Coverage::neighbours, Coverage::all_pairs}) {
        for (int size = 2; size <= 7; ++size) {
            for (unsigned bad = 0; bad + 1 < 1U << size; ++bad) {
                SimulatedFabric fabric(size, bad);
                for (int host = 0; host < size; ++host) {
                    if ((bad >> host & 1U) != 0) fabric.faults[host] = static_cast<Planted>((bad + host) % 4);
                }
                EXPECT_EQ(fabric.test(coverage, {.critical = 250}).suspects, fabric.bad_hosts())
                    << size << " hosts, mask " << bad;
            }
        }
    }
}

TEST(Campaign, FindsOneSlowHostByTheMedianAmongThreeOrMore) {
    for (const Coverage coverage : {Coverage::neighbours, Coverage::all_pairs}) {
        for (int size = 4 - (coverage == Coverage::all_pairs); size <= 9; ++size) {
            for (int slow = 0; slow < size; ++slow) {
                SimulatedFabric fabric(size, 1);
                fabric.faults[slow] = Planted::slow;
                EXPECT_EQ(fabric.test(coverage).suspects, fabric.bad_hosts()) << size << " hosts, slow " << slow;
            }
        }
    }
}

TEST(Campaign, RunsEveryPairOnceInAboutAsManyRoundsAsHosts) {
    for (const int size : {2, 3, 16, 17}) {
        const CollectivesReport report = SimulatedFabric(size, 1).test(Coverage::all_pairs);
        std::set<Hosts> pairs;
        for (const auto& run : report.runs) pairs.insert(run.hosts);
        EXPECT_EQ(pairs.size(), size * (size - 1) / 2U);
        EXPECT_EQ(report.runs.size(), pairs.size());
        EXPECT_LE(report.rounds, size);
        EXPECT_EQ(report.verdict(), Verdict::pass);
    }
}

TEST(Campaign, TellsALinkFromANodeAndFromAMishap) {
    SimulatedFabric fabric(12, 1);
    fabric.faults[0] = Planted::slow;
    fabric.bad_links = {{4, 5}};
    fabric.stumbling = {{8, 9}};
    const CollectivesReport report = fabric.test(Coverage::neighbours);
    EXPECT_EQ(report.suspects, Hosts{"n0000"});
    EXPECT_EQ(report.bad_links, (std::vector<Hosts>{{"n0004", "n0005"}}));
    ASSERT_EQ(report.findings.size(), 4U);
    EXPECT_EQ(report.findings[2].verdict, Verdict::warn);
    EXPECT_EQ(report.findings[2].hosts, (Hosts{"n0008", "n0009"}));
}

TEST(Campaign, StopsWaitingForAHostThatHangsWithEverybody) {
    SimulatedFabric fabric(20, 1);
    fabric.faults[3] = Planted::hang;
    const CollectivesReport report = fabric.test(Coverage::all_pairs);
    EXPECT_EQ(report.suspects, fabric.bad_hosts());
    EXPECT_EQ(report.runs.size(), 19 * 18 / 2U + 4);
}

TEST(Campaign, GivesUpEarlyAndBlamesNobodyWhenNothingWorks) {
    SimulatedFabric fabric(64, 1);
    for (int host = 0; host < 64; ++host) fabric.faults[host] = Planted::crash;
    const CollectivesReport report = fabric.test(Coverage::all_pairs);
    EXPECT_EQ(report.verdict(), Verdict::fail);
    EXPECT_TRUE(report.suspects.empty());
    EXPECT_LE(report.rounds, 4);
}

} // namespace
} // namespace gpuward::collectives

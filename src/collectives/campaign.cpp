#include "collectives/campaign.hpp"

#include <algorithm>

#include "collectives/diagnosis.hpp"

namespace gpuward::collectives {
namespace {

constexpr int most_retry_rounds = 16;
constexpr int most_rounds_without_a_complete_run = 3;
constexpr int hangs_before_exclusion = 4;

/// A fault is worse than a launch that gave no result, and wrong data is the worst fault.
auto severity_of(const Run& run) {
    const Verdict verdict = run.judgement.verdict;
    return std::tuple(is_fault(verdict), verdict, run.outcome == RunOutcome::wrong_data);
}

class CampaignDriver {
public:
    CampaignDriver(const CampaignPlan& plan, const RoundRunner& run_round)
        : plan_(plan),
          run_round_(run_round),
          host_count_(static_cast<int>(plan.hosts.size())),
          hangs_(plan.hosts.size()) {
        campaign_.hosts = plan.hosts;
    }

    Campaign drive() {
        survey();
        survey_rounds_ = campaign_.rounds;
        assess();
        const auto plan_next = plan_.coverage == Coverage::single ? plan_retries_alone : plan_retries;
        while (plan_.retry && !campaign_.interrupted && campaign_.rounds < survey_rounds_ + most_retry_rounds) {
            PairingRound pairings = plan_next(campaign_.diagnosis);
            if (pairings.empty()) break;
            run_and_record({.pairings = std::move(pairings), .is_retry = true});
            assess();
        }
        return std::move(campaign_);
    }

private:
    struct PairingRuns {
        Pairing pairing;
        std::size_t first_run;
        std::size_t end_run;
    };

    void survey() {
        const int rounds = survey_round_count(plan_.coverage, host_count_);
        for (int round = 0; round < rounds && !campaign_.interrupted; ++round) {
            if (round >= most_rounds_without_a_complete_run && !any_complete_) return;
            PairingRound pairings = survey_round(plan_.coverage, host_count_, round);
            // A host that hangs with everybody would make every round last as long as the time limit.
            std::erase_if(pairings, [&](const Pairing& pairing) {
                return is_excluded(pairing.first) || is_excluded(pairing.second);
            });
            run_and_record({.pairings = std::move(pairings), .rounds_ahead = rounds - round - 1});
        }
        // Without retries, nothing else would give an odd last host a partner.
        if (plan_.coverage == Coverage::neighbours && host_count_ % 2 == 1 && !plan_.retry && !campaign_.interrupted) {
            run_and_record({.pairings = {{host_count_ - 1, 0}}});
        }
    }

    bool is_excluded(int host) const { return host >= 0 && hangs_[host] >= hangs_before_exclusion; }

    void run_and_record(RoundOrder order) {
        if (order.pairings.empty()) return;
        order.number = ++campaign_.rounds;
        RoundResult result = run_round_(order);
        campaign_.interrupted = result.interrupted;
        for (std::size_t i = 0; i < result.runs.size(); ++i) keep(order.pairings[i], result.runs[i]);
    }

    void keep(const Pairing& pairing, std::vector<Run>& runs) {
        std::erase_if(runs, [](const Run& run) { return run.outcome == RunOutcome::interrupted; });
        if (runs.empty()) return;
        const bool hung = std::ranges::any_of(runs, [](const Run& run) { return run.outcome == RunOutcome::hung; });
        for (const int host : {pairing.first, pairing.second}) {
            if (host >= 0 && hangs_[host] >= 0) hangs_[host] = hung ? hangs_[host] + 1 : -1;
        }
        finished_.push_back({pairing, campaign_.runs.size(), campaign_.runs.size() + runs.size()});
        for (Run& run : runs) {
            run.round = campaign_.rounds;
            any_complete_ |= run.outcome == RunOutcome::complete;
            campaign_.runs.push_back(std::move(run));
        }
    }

    /// Judges every run again, because new figures move the median.
    void assess() {
        std::vector<Run>& runs = campaign_.runs;
        judge_runs(runs, plan_.thresholds, survey_rounds_);
        std::vector<GroupTrial> trials;
        trials.reserve(finished_.size());
        for (const PairingRuns& finished : finished_) {
            std::size_t worst = finished.first_run;
            for (std::size_t i = worst + 1; i < finished.end_run; ++i) {
                if (severity_of(runs[i]) > severity_of(runs[worst])) worst = i;
            }
            trials.push_back({finished.pairing, runs[worst].judgement.verdict, worst});
        }
        campaign_.diagnosis = diagnose(host_count_, trials);
    }

    const CampaignPlan& plan_;
    const RoundRunner& run_round_;
    int host_count_;
    int survey_rounds_ = 0;
    bool any_complete_ = false;
    std::vector<int> hangs_; // by host; -1 once any of its runs has ended without a hang
    std::vector<PairingRuns> finished_;
    Campaign campaign_;
};

} // namespace

Campaign run_campaign(const CampaignPlan& plan, const RoundRunner& run_round) {
    return CampaignDriver(plan, run_round).drive();
}

Hosts hosts_of(const Pairing& pairing, const Hosts& all) {
    return pairing.alone() ? Hosts{all[pairing.first]} : Hosts{all[pairing.first], all[pairing.second]};
}

} // namespace gpuward::collectives

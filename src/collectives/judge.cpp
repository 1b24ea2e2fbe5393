#include "collectives/judge.hpp"

#include <algorithm>
#include <climits>
#include <map>

#include "base/lists.hpp"

namespace gpuward::collectives {
namespace {

using RunKind = std::pair<std::string_view, std::size_t>; // the operation and the number of hosts

/// Returns the median over hosts. One bad node slows every run that it is in, which in a small fleet is most of them,
/// so each host counts once, with the upper quartile of its runs.
std::map<RunKind, double> fleet_medians(std::span<const Run> runs, int last_round) {
    std::map<RunKind, std::map<std::string_view, std::vector<double>>> figures;
    std::map<RunKind, std::size_t> counts;
    for (const Run& run : runs) {
        if (run.outcome != RunOutcome::complete || run.round > last_round) continue;
        const RunKind kind{run.operation, run.hosts.size()};
        ++counts[kind];
        for (const std::string& host : run.hosts) figures[kind][host].push_back(*run.average);
    }
    std::map<RunKind, double> medians;
    for (auto& [kind, by_host] : figures) {
        if (counts[kind] < 2) continue;
        std::vector<double> typical;
        typical.reserve(by_host.size());
        for (auto& [host, own] : by_host) typical.push_back(upper_quantile(std::move(own), 3));
        medians[kind] = upper_median(std::move(typical));
    }
    return medians;
}

Judgement against_thresholds(double average, const Thresholds& thresholds) {
    const bool critical = average < thresholds.critical;
    const bool low = critical || average < thresholds.warn;
    const bool by_critical = critical || !thresholds.warn || (!low && thresholds.critical > thresholds.warn);
    const double limit = by_critical ? *thresholds.critical : *thresholds.warn;
    return {critical ? Verdict::fail
            : low    ? Verdict::warn
                     : Verdict::pass,
            Basis::thresholds, average, limit,
            fmt::format("{}{:.1f} GB/s on average, {} the {} limit of {:g}", low ? "slow: " : "", average,
                        low ? "below" : "which meets", by_critical ? "critical" : "warning", limit)};
}

Judgement against_published(const PublishedComparison& comparison) {
    const PublishedFigure& figure = *comparison.figure;
    const bool low = comparison.measured < figure.busbw;
    return {low ? Verdict::fail : Verdict::pass, Basis::published, comparison.measured, figure.busbw,
            fmt::format("{}{:.1f} GB/s at {} GiB, {} the {:g} that {} asks of {} x {}", low ? "slow: " : "",
                        comparison.measured, figure.bytes / GiB, low ? "below" : "which meets", figure.busbw,
                        figure.publisher, figure.ranks, figure.model)};
}

Judgement against_median(double average, double median) {
    const double share = average / median;
    const Verdict verdict = share < fail_share_of_median   ? Verdict::fail
                            : share < warn_share_of_median ? Verdict::warn
                                                           : Verdict::pass;
    return {verdict, Basis::median, average,
            median * (verdict == Verdict::fail ? fail_share_of_median : warn_share_of_median),
            fmt::format("{}{:.1f} GB/s on average, {:.0f}% of the fleet's median of {:.1f}",
                        verdict == Verdict::pass ? "" : "slow: ", average, 100 * share, median)};
}

Judgement judge_speed(const Run& run, const Thresholds& thresholds, std::optional<double> median) {
    const double average = *run.average;
    if (run.below_own_minimum) {
        return {Verdict::fail,
                Basis::thresholds,
                average,
                {},
                fmt::format("slow: {:.1f} GB/s on average, below what NCCL_TESTS_MIN_BW asks", average)};
    }
    if (thresholds.critical || thresholds.warn) return against_thresholds(average, thresholds);
    if (run.published) return against_published(*run.published);
    if (median > 0.0) return against_median(average, *median);
    return {Verdict::pass,
            Basis::none,
            average,
            {},
            fmt::format("{:.1f} GB/s on average, with no limit, published figure or peer to hold it against", average)};
}

} // namespace

Judgement judge_run(const Run& run, const Thresholds& thresholds, std::optional<double> median) {
    switch (run.outcome) {
    case RunOutcome::complete: break;
    case RunOutcome::wrong_data:
    case RunOutcome::hung:
    case RunOutcome::crashed:
    case RunOutcome::stopped_short: return {.verdict = Verdict::fail, .message = run.detail};
    default: return {.verdict = Verdict::unknown, .message = run.detail};
    }
    Judgement judgement = judge_speed(run, thresholds, median);
    if (!run.validated) judgement.message += "; the data was not validated";
    return judgement;
}

void judge_runs(std::span<Run> runs, const Thresholds& thresholds, int survey_rounds) {
    std::map<RunKind, double> medians = fleet_medians(runs, INT_MAX);
    for (const auto& [kind, median] : fleet_medians(runs, survey_rounds))
        medians[kind] = std::max(medians[kind], median);
    for (Run& run : runs) {
        const auto median = medians.find({run.operation, run.hosts.size()});
        run.judgement =
            judge_run(run, thresholds, median == medians.end() ? std::nullopt : std::optional(median->second));
    }
}

} // namespace gpuward::collectives

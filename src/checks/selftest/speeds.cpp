#include "base/lists.hpp"
#include "checks/selftest/problems.hpp"

namespace gpuward::checks {
namespace {

std::string slowness_action(Trial trial) {
    if (trial == Trial::to_gpu || trial == Trial::from_gpu)
        return "Look at its PCIe link (gpuward check pcie), and at what else was using the host's memory.";
    if (trial == Trial::peer) return "Look at its links (gpuward check links).";
    return "Look at its clocks, power cap and cooling.";
}

std::optional<double> speed_of_twins(const TrialResult& result, const SelftestRun& run) {
    std::vector<double> speeds;
    for (const TrialResult* twin : run.twins_of(result)) {
        if (twin->has_passed() && twin->speed) speeds.push_back(*twin->speed);
    }
    return speeds.empty() ? std::nullopt : std::optional(upper_median(std::move(speeds)));
}

} // namespace

std::optional<Finding> speed_problem(const TrialResult& result, const SelftestRun& run,
                                     const config::CheckSettings& limits) {
    if (!result.has_passed() || !result.speed) return std::nullopt;
    const TrialKind& kind = kind_of(result.trial);
    const double speed = *result.speed;
    const auto slow = [&](Verdict verdict, double limit, const std::string& against) {
        return Finding{.verdict = verdict,
                       .value = speed,
                       .limit = limit,
                       .message = fmt::format("{} ran at {}, {}", kind.label, format_speed(kind, speed), against),
                       .action = slowness_action(result.trial),
                       .rule = std::string(kind.rule)};
    };
    const auto share_of = [&](double usual, std::string_view whose) {
        return fmt::format("{:.0f}% of {} {}", 100 * speed / usual, whose, format_speed(kind, usual));
    };
    if (const auto floor = config::floor_of(limits, result.trial); floor && speed < *floor)
        return slow(Verdict::fail, *floor, "below the configured " + format_speed(kind, *floor));
    const double share = config::settings_of(limits, result.trial).warn_below_percent / 100;
    if (const auto usual = speed_of_twins(result, run); usual && speed < share * *usual)
        return slow(Verdict::warn, share * *usual, share_of(*usual, "its twins'"));
    if (const auto usual = result.earlier_speed; usual && speed < share * *usual) {
        Finding finding = slow(Verdict::warn, share * *usual, share_of(*usual, "this board's earlier"));
        finding.action += " If that is as it should be, run gpuward check --ack.";
        return finding;
    }
    return std::nullopt;
}

} // namespace gpuward::checks

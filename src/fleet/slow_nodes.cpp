#include <algorithm>

#include "base/lists.hpp"
#include "config/check_settings.hpp"
#include "fleet/odd_ones.hpp"

namespace gpuward::fleet {

std::vector<Finding> find_slow_nodes(const Fleet& fleet) {
    std::map<const SpeedKind*, std::vector<double>> speeds;
    for (const auto& [host, node] : fleet.nodes()) {
        for (const auto& [kind, speed] : node.speeds) speeds[kind].push_back(speed);
    }
    std::map<const SpeedKind*, double> usual;
    for (auto& [kind, of_nodes] : speeds) usual[kind] = upper_median(std::move(of_nodes));

    const config::CheckSettings defaults;
    std::vector<Finding> findings;
    for (const auto& [host, node] : fleet.nodes()) {
        std::map<std::string_view, std::pair<double, Finding>> slowest; // in each check, with its share
        for (const auto& [kind, speed] : node.speeds) {
            const TrialKind& trial = kind_of(kind->trial);
            const double limit = usual[kind] * config::settings_of(defaults, kind->trial).warn_below_percent / 100;
            const double share = speed / usual[kind];
            if (speed >= limit || (slowest.contains(trial.check) && slowest[trial.check].first <= share)) continue;
            slowest[trial.check] = {
                share,
                {.check = "odd-speed",
                 .verdict = Verdict::warn,
                 .value = speed,
                 .limit = limit,
                 .message = fmt::format("{} ran at {}, {:.0f}% of the {} of like nodes", trial.label,
                                        format_speed(trial, speed), 100 * share, format_speed(trial, usual[kind])),
                 .action = "Compare its power caps, clocks, cooling and firmware with theirs.",
                 .rule = std::string(trial.check),
                 .hosts = {host}}};
        }
        for (auto& [check, found] : slowest) findings.push_back(std::move(found.second));
    }
    std::ranges::stable_sort(findings, {}, [](const Finding& one) { return *one.value / *one.limit; });
    return findings;
}

} // namespace gpuward::fleet

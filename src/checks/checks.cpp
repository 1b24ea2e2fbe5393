#include "checks/checks.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "checks/inspection.hpp"
#include "checks/policy.hpp"
#include "checks/report.hpp"

namespace gpuward::checks {

extern const Check gpu_count_check, responsive_check, temperature_check, clocks_check, throttle_check, ecc_check,
    retired_pages_check, pcie_check, links_check, fabric_check, firmware_check, kernel_log_check, recurrence_check,
    rdma_check, spec_check, processes_check, memory_check, contexts_check, host_check, memory_test_check,
    compute_test_check, host_copy_check, peer_copy_check, stress_check;

namespace {

constexpr std::array listed_checks{
    &gpu_count_check,    &responsive_check,    &temperature_check, &clocks_check, &throttle_check,
    &ecc_check,          &retired_pages_check, &pcie_check,        &links_check,  &fabric_check,
    &firmware_check,     &kernel_log_check,    &recurrence_check,  &rdma_check,   &spec_check,
    &processes_check,    &memory_check,        &contexts_check,    &host_check,   &memory_test_check,
    &compute_test_check, &host_copy_check,     &peer_copy_check,   &stress_check,
};
constexpr std::size_t selftest_check_count = 5;

/// For the node, or for some model.
bool could_run(const Check& check, const config::Settings& settings) {
    const std::string key = fmt::format("checks.{}.enabled", check.name);
    return check.enabled(settings.checks) ||
           std::ranges::any_of(settings.models, [&](const config::ModelOverride& entry) {
               return entry.key == key && entry.value.text == "true";
           });
}

bool declares_adapters(const config::Settings& settings) {
    return settings.checks.spec.declares_adapters() ||
           std::ranges::any_of(settings.models, [](const config::ModelOverride& entry) {
               return entry.key.starts_with("checks.spec.port") || entry.key == "checks.spec.adapter_firmware";
           });
}

/// Runs the check again without the site's settings, to tell what the node did from what the site has asked of it.
void mark_failures_by_config(std::span<Finding> findings, const Check& check, const Snapshot& snapshot,
                             const std::vector<int>& gpus) {
    if (std::ranges::count(findings, Verdict::fail, &Finding::verdict) == 0) return;
    config::Settings defaults;
    defaults.checks.gpu_count.use_gres_conf = false;
    const std::vector<config::CheckSettings> limits(snapshot.gpus.size(), defaults.checks);
    std::vector<Finding> by_default;
    Inspection inspection(check, false, snapshot, gpus, defaults, limits, by_default);
    check.run(inspection);
    for (Finding& finding : findings) {
        const auto fails_likewise = [&](const Finding& other) {
            return other.verdict == Verdict::fail && other.ids == finding.ids && other.port == finding.port;
        };
        // A speed on record can only have failed by a floor or a policy.
        const bool is_a_speed = find_trial(finding.check, finding.rule) != nullptr;
        finding.is_by_config =
            finding.verdict == Verdict::fail && (is_a_speed || std::ranges::none_of(by_default, fails_likewise));
    }
}

/// A GPU that does not answer leaves every other check unknown, which is one cause and not a dozen.
void mark_unknowns_for_no_answer(std::vector<Finding>& findings) {
    std::set<int> silent;
    for (const Finding& finding : findings) {
        if (says_no_answer(finding)) silent.insert(finding.gpus.begin(), finding.gpus.end());
    }
    for (Finding& finding : findings) {
        finding.is_for_no_answer = finding.verdict == Verdict::unknown && finding.check != responsive_check.name &&
                                   !finding.gpus.empty() &&
                                   std::ranges::all_of(finding.gpus, [&](int index) { return silent.contains(index); });
    }
}

Failure no_such_check(std::string_view typed) {
    auto names = mapped(listed_checks, &Check::name);
    if (const auto near = nearest_name(typed, names)) {
        return fail_usage("there is no check \"{}\"; did you mean \"{}\"?", typed, *near);
    }
    return fail_usage("there is no check \"{}\"; the checks are {}", typed, join(names, ", "));
}

} // namespace

std::string_view name_of(CheckSet set) {
    if (set == CheckSet::standard) return "default";
    if (set == CheckSet::selftest) return "selftest";
    return set == CheckSet::idle ? "idle" : "by-name";
}

std::span<const Check* const> all_checks() {
    return std::span(listed_checks).first(listed_checks.size() - selftest_check_count);
}

std::span<const Check* const> selftest_checks() {
    return std::span(listed_checks).last(selftest_check_count);
}

bool is_idle_check(std::string_view name) {
    return std::ranges::count(idle_checks(), name, &Check::name) > 0;
}

bool is_selftest_check(std::string_view name) {
    return std::ranges::count(selftest_checks(), name, &Check::name) > 0;
}

CheckList standard_checks(bool with_idle) {
    return checks_to_run({}, with_idle);
}

CheckList idle_checks() {
    CheckList checks = standard_checks(true);
    std::erase_if(checks, [](const Check* check) { return check->set != CheckSet::idle; });
    return checks;
}

CheckList checks_to_run(const CheckList& named, bool with_idle) {
    CheckList checks;
    for (const Check* check : listed_checks) {
        const bool is_usual = check->set == CheckSet::standard || check->set == CheckSet::selftest;
        const bool is_asked_for = named.empty() ? is_usual : std::ranges::count(named, check) > 0;
        if (is_asked_for || (with_idle && check->set == CheckSet::idle)) checks.push_back(check);
    }
    return checks;
}

Result<CheckList> find_checks(std::span<const std::string> names) {
    std::array<bool, listed_checks.size()> wanted{};
    for (const std::string& typed : names) {
        std::string name = to_lower(trim(typed));
        std::replace(name.begin(), name.end(), '_', '-');
        const auto found = std::ranges::find_if(listed_checks, [&](const Check* check) { return check->name == name; });
        if (found == listed_checks.end()) return no_such_check(typed);
        wanted[found - listed_checks.begin()] = true;
    }
    CheckList checks;
    for (std::size_t at = 0; at < wanted.size(); ++at) {
        if (wanted[at]) checks.push_back(listed_checks[at]);
    }
    return checks;
}

Needs needs_of(const CheckList& checks, const config::Settings& settings) {
    Needs needs = Needs::name | Needs::board; // which model each GPU is
    for (const Check* check : checks) {
        if (could_run(*check, settings)) needs |= check->needs;
    }
    if (declares_adapters(settings) &&
        (std::ranges::count(checks, &spec_check) + std::ranges::count(checks, &rdma_check) > 0))
        needs |= Needs::adapters | Needs::virtual_adapters | Needs::past;
    const config::GpuCountSettings& count = settings.checks.gpu_count;
    return count.use_gres_conf && !count.expect_gpus ? needs : without(needs, Needs::gres);
}

std::vector<Finding> judge(const Snapshot& snapshot, const std::vector<int>& gpus, const CheckList& checks,
                           const config::Settings& settings, const CheckList& named) {
    auto limits = mapped(snapshot.gpus, [&](const Gpu& gpu) { return config::checks_for(settings, gpu); });

    const bool counts_gpus =
        gpu_count_check.enabled(settings.checks) && std::ranges::count(checks, &gpu_count_check) > 0;
    std::vector<Finding> findings;
    for (const Check* check : checks) {
        const bool is_named = std::ranges::count(named, check) > 0;
        const bool may_be_silent = check->set == CheckSet::selftest && !is_named;
        Inspection inspection(*check, is_named, snapshot, gpus, settings, limits, findings);
        const std::size_t before = findings.size();
        if (!could_run(*check, settings)) {
            if (!may_be_silent) inspection.add({.verdict = Verdict::skip, .message = "disabled in the config file"});
            continue;
        }
        check->run(inspection);
        mark_failures_by_config(std::span(findings).subspan(before), *check, snapshot, gpus);
        if (findings.size() > before || may_be_silent) continue;
        // Where gpu-count runs, it says whether having no GPU is a fault. It knows nothing of an empty selection.
        const bool is_excused = counts_gpus && (!gpus.empty() || snapshot.gpus.empty());
        inspection.add(
            {.verdict = is_excused ? Verdict::skip : Verdict::unknown, .message = "there is no GPU to check"});
    }
    apply_policy(findings, settings.policy);
    mark_unknowns_for_no_answer(findings);
    return findings;
}

} // namespace gpuward::checks

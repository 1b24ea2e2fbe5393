#include <algorithm>

#include "base/text.hpp"
#include "compat/gcm/node_judge.hpp"

namespace gpuward::gcm {
namespace {

Result<std::vector<SubCheck>> chosen_sub_checks(const Values& values, bool nvidia) {
    std::vector<std::string_view> names;
    std::vector<SubCheck> chosen;
    for (const SubCheck& each : sub_checks(nvidia)) {
        names.push_back(each.name);
        if (std::ranges::count(values.list("check"), each.name) > 0) chosen.push_back(each);
    }
    if (std::ranges::count(values.list("check"), "gpu_temperature") > 0 && !values.has("gpu_temperature_threshold")) {
        return fail_usage("gpu_temperature needs --gpu_temperature_threshold");
    }
    if (chosen.empty()) return fail_usage("name a sub-check with --check: {}", join(names, ", "));
    return chosen;
}

Result<Outcome> run_sub_checks(CheckRun& run, NodeJudge& node, std::span<const SubCheck> chosen,
                               std::string_view kill_switch) {
    WallTime started = std::chrono::system_clock::now();
    const auto disabled = run.is_disabled(kill_switch);
    if (!disabled) return pass_on(disabled);
    if (*disabled) return disabled_outcome(run.name());
    if (const auto found = node.find_gpus(run.is_about_a_job()); !found) {
        Outcome outcome{Status::critical, found.error().message};
        run.record(run.name(), outcome, started);
        return outcome;
    }
    Outcome whole;
    for (const SubCheck& sub_check : chosen) {
        const std::string name = fmt::format(
            "{} {}", run.name(), sub_check.name == "vbios_mismatch" ? "bios version mismatch" : sub_check.suffix);
        const auto off = run.is_disabled(fmt::format("{}_{}", kill_switch, sub_check.suffix));
        if (!off) return pass_on(off);
        started = std::chrono::system_clock::now();
        // As in GCM, the message for the check that kills names the one that only looks.
        const std::string said =
            sub_check.name == "running_procs_and_kill" ? fmt::format("{} running_procs", run.name()) : name;
        const Outcome outcome = *off ? disabled_outcome(said) : node.judge(sub_check);
        run.record(name, outcome, started);
        whole = {std::max(whole.status, outcome.status), whole.message + outcome.message};
    }
    return whole;
}

} // namespace

Result<int> run_smi_checks(const Invocation& invocation) {
    const bool nvidia = is_for_nvidia(invocation.name);
    const auto chosen = chosen_sub_checks(invocation.values, nvidia);
    if (!chosen) return pass_on(chosen);
    NodeJudge node(invocation);
    auto run = CheckRun::begin(invocation, nvidia ? "nvidia smi" : "amd smi");
    if (!run) return pass_on(run);
    const auto outcome = run_sub_checks(*run, node, *chosen, nvidia ? "nvidia_smi" : "amd_smi");
    if (!outcome) return pass_on(outcome);
    run->print_status(*outcome);
    return run->finish(outcome->status);
}

} // namespace gpuward::gcm

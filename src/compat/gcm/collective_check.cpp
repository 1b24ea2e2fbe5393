#include <algorithm>

#include "base/command_words.hpp"
#include "base/host_list.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "collectives/conclusions.hpp"
#include "collectives/runner.hpp"
#include "compat/gcm/check_run.hpp"
#include "os/files.hpp"

namespace gpuward::gcm {
namespace {

Result<collectives::CampaignPlan> plan_from(const Values& values) {
    const auto hosts =
        values.has("hostlist") ? config::hosts_from_list(values.text("hostlist")) : Hosts{os::host_name()};
    if (!hosts) return pass_on(hosts);
    if (!values.has("critical_threshold")) return fail_usage("--critical-threshold is required");
    collectives::CampaignPlan plan{
        *hosts, collectives::Coverage::single, {values.number("critical_threshold"), values.number("warn_threshold")}};
    const std::string flavor = values.text("flavor");
    if (flavor == "single") return plan;
    if (flavor != "pairwise" && flavor != "pairwise-quick") return fail_usage("there is no flavor '{}'", flavor);
    if (hosts->size() < 2) return fail_usage("--{} needs a --hostlist of two hosts or more", flavor);
    if (flavor == "pairwise" && hosts->size() > collectives::most_hosts_for_all_pairs) {
        return fail_usage("--pairwise takes at most {} hosts; use --pairwise-quick",
                          collectives::most_hosts_for_all_pairs);
    }
    plan.coverage = flavor == "pairwise" ? collectives::Coverage::all_pairs : collectives::Coverage::neighbours;
    return plan;
}

Result<Environment> exports_from(const Values& values, bool nvidia, const Environment& caller) {
    std::vector<std::string> wanted = values.list("exports");
    const bool replaces_defaults = !wanted.empty();
    if (!replaces_defaults) wanted.emplace_back("NCCL_IB_PCI_RELAXED_ORDERING=1");
    if (nvidia && !values.is_on("nvlink")) wanted.insert(wanted.end(), {"NCCL_P2P_DISABLE=1", "NCCL_SHM_DISABLE=1"});
    auto exports = collectives::exports_for(nvidia ? Vendor::nvidia : Vendor::amd, caller, wanted);
    if (exports && replaces_defaults) {
        std::erase_if(*exports, [&](const auto& entry) {
            return std::ranges::none_of(wanted,
                                        [&](std::string_view each) { return take_until(each, '=') == entry.first; });
        });
    }
    return exports;
}

Result<collectives::RunnerSettings> runner_from(const Values& values, bool nvidia, int hosts_in_a_run) {
    const std::string library = nvidia ? "nccl" : "rccl";
    if (!values.has(library + "_tdir")) return fail_usage("--{}-tdir is required", library);
    if (!values.has("operations")) return fail_usage("--op is required");
    const auto for_launcher = split_command_words(values.text("mpi_opts"));
    const auto for_test = split_command_words(values.text(library + "_topts"));
    if (!for_launcher || !for_test) return pass_on(for_test ? for_launcher : for_test);
    const Environment caller = own_environment();
    const auto exports = exports_from(values, nvidia, caller);
    if (!exports) return pass_on(exports);

    const std::int64_t ranks = values.count("copies");
    // GCM's --gpus-per-node counts the launcher's slots, and each slot takes the test's -g.
    const std::int64_t slots = ranks > 0 ? ranks / hosts_in_a_run : values.count("gpus_per_node");
    const std::int64_t gpus = slots * collectives::gpus_per_process(*for_test);
    if (ranks % hosts_in_a_run != 0) return fail_usage("--np {} cannot be shared equally by a pair of hosts", ranks);
    if (gpus < 1 || gpus > 1024) return fail_usage("a host takes from 1 to 1024 GPUs, not {}", gpus);
    if (values.number("timeout") == 0) return fail_usage("--timeout must be more than 0");
    collectives::RunnerSettings settings{
        {values.text(library + "_tdir"), collectives::Launcher::mpirun, values.text("mpi_binpath"), *for_launcher,
         *for_test, caller, *exports, static_cast<int>(gpus), Seconds(*values.number("timeout"))},
        values.list("operations")};
    settings.on_output = [](std::string_view output) { os::print(output); };
    return settings;
}

Outcome outcome_of_campaign(const collectives::CollectivesReport& report) {
    Outcome outcome{static_cast<Status>(exit_code_of(report.verdict()))};
    outcome.message = fmt::format("Exit Code {}: ", static_cast<int>(outcome.status));
    for (const Finding& finding : report.findings) {
        const std::string hosts = finding.hosts.empty() ? "" : compress_host_list(finding.hosts) + ": ";
        outcome.message += printable(hosts + finding.message) + '\n';
    }
    return outcome;
}

Record lowest_bandwidth(const collectives::CollectivesReport& report) {
    std::optional<double> lowest;
    for (const collectives::Run& each : report.runs) {
        if (each.average && (!lowest || each.average < lowest)) lowest = each.average;
    }
    return lowest ? Record{{"bandwidth_gbps", *lowest}} : Record();
}

} // namespace

std::vector<Parameter> collective_check_parameters(std::string_view name) {
    const bool nvidia = is_for_nvidia(name);
    std::vector<Parameter> parameters{
        {{"single", 0, "", "each host alone (the default)"}, Kind::text, "single", "flavor", "single"},
        {{"pairwise", 0, "", "every pair of hosts", "pairwise-exhaustive"}, Kind::text, "", "flavor", "pairwise"},
        {{"pairwise-quick", 0, "", "each host in one pair"}, Kind::text, "", "flavor", "pairwise-quick"},
        {{"hostlist", 0, "LIST", "in Slurm's syntax; this host by default"}},
        {{"op", 'p', "all_gather|all_reduce|alltoall", "may be repeated"}, Kind::list, "", "operations"},
        {{nvidia ? "nccl-tdir" : "rccl-tdir", 0, "DIR", "the folder of the tests"}},
        {{nvidia ? "nccl-topts" : "rccl-topts", 0, "WORDS", "the test's options"},
         Kind::text,
         "-g 1 -b 32M -e 1G -f 2"},
        {{"critical-threshold", 0, "GB/S", "critical below this average bus bandwidth"}, Kind::number},
        {{"warn-threshold", 0, "GB/S", "warn below this"}, Kind::number},
        {{"gpus-per-node", 0, "N", "processes on each host"}, Kind::count, "8"},
        {{"np", 'n', "N", "ranks in each run"}, Kind::count, "", "copies"},
        {{"mpi-binpath", 0, "FILE", "the launcher"}, Kind::text, "mpirun"},
        {{"mpi-opts", 0, "WORDS", "its options"}, Kind::text, "-mca coll_hcoll_enable 0 --bind-to numa"},
        {{"export", 'x', "NAME=VALUE", "for every rank, in place of the defaults"}, Kind::list, "", "exports"},
        {{"timeout", 0, "SECONDS", "for each run"}, Kind::number, "300"},
    };
    if (nvidia) {
        parameters.push_back({{"nvlink", 0, "", "let NCCL use NVLink and shared memory"}, Kind::boolean});
        parameters.push_back({{"no-nvlink", 0, "", "the default"}, Kind::boolean, "", "nvlink", "false"});
    }
    for (const Parameter& common : common_check_parameters()) parameters.push_back(common);
    return parameters;
}

Result<int> run_collective_check(const Invocation& invocation) {
    const bool nvidia = is_for_nvidia(invocation.name);
    const WallTime started = std::chrono::system_clock::now();
    const auto plan = plan_from(invocation.values);
    if (!plan) return pass_on(plan);
    const auto settings =
        runner_from(invocation.values, nvidia, plan->coverage == collectives::Coverage::single ? 1 : 2);
    if (!settings) return pass_on(settings);
    auto run = CheckRun::begin(invocation, nvidia ? "nccl-tests" : "rccl-tests");
    if (!run) return pass_on(run);
    const auto disabled = run->is_disabled(nvidia ? "nccl_tests" : "rccl_tests");
    if (!disabled) return pass_on(disabled);

    const auto report = *disabled ? collectives::CollectivesReport()
                                  : collectives::conclude_campaign(collectives::launch_campaign(*plan, *settings));
    const Outcome outcome = *disabled ? disabled_outcome(run->name()) : outcome_of_campaign(report);
    run->print_status(outcome);
    run->record(run->name(), outcome, started, nvidia ? Record() : lowest_bandwidth(report));
    return run->finish(outcome.status);
}

} // namespace gpuward::gcm

#include <sys/stat.h>

#include <cerrno>

#include "cli/collectives_options.hpp"
#include "cli/command.hpp"
#include "cli/host_options.hpp"
#include "cli/viewing.hpp"
#include "collectives/dry_run.hpp"
#include "collectives/views.hpp"
#include "os/files.hpp"

namespace gpuward::cli::collectives_cli {
namespace {

using namespace collectives;

constexpr args::Option options[] = {
    {"tests-dir", 0, "DIR", "the folder with all_reduce_perf and the others, on every host"},
    {"op", 0, "NAMES", "all_reduce (the default), all_gather, alltoall, reduce_scatter and so on", "ops"},
    {"single", 0, "", "test each host alone; the default for one host"},
    {"pairwise-quick", 0, "", "test each host in one pair; the default for several hosts"},
    {"pairwise", 0, "", "test every pair of hosts", "pairwise-exhaustive"},
    hosts_option,
    host_file_option,
    {"launcher", 0, "mpirun|srun|none",
     "default: srun in a Slurm allocation, else mpirun; none is for this host alone"},
    {"launcher-path", 0, "FILE", "the launcher, in place of the one on PATH"},
    {"launcher-args", 0, "WORDS", "more options for the launcher"},
    {"test-args", 0, "WORDS", "the test's options, in place of the default sizes"},
    {"export", 'x', "NAME=VALUE", "set a variable in every rank; may be repeated"},
    {"gpus-per-node", 0, "N", "default: the allocation's, else this host's, else 8"},
    {"vendor", 0, "amd|hygon|nvidia", "whose defaults to use; found from the tests if left out"},
    {"critical", 0, "GB/S", "fail below this average bus bandwidth"},
    {"warn", 0, "GB/S", "warn below this average bus bandwidth"},
    {"run-timeout", 0, "DURATION", "end a run that takes longer, as a hang (default 300s)"},
    {"parallel", 0, "[N]", "runs at a time, never two on one host (default 256)"},
    {"no-retry", 0, "", "do not retry bad pairs to find the node"},
    {"output-dir", 0, "DIR", "save every run's whole output there"},
    {"model", 0, "NAME", "the GPU, for published figures, where the output does not name it"},
    {"dry-run", 'n', "", "print the commands, and run nothing"},
    {"parse", 0, "FILE", "judge a saved output instead; - is standard input; may be repeated"},
};

constexpr args::Example examples[] = {
    {"gpuward collectives --tests-dir ~/rccl-tests/build", "test this host, or the current allocation"},
    {"gpuward collectives --tests-dir /opt/tests --hosts 'n[001-512]'", "name the bad nodes in about three rounds"},
    {"gpuward collectives --tests-dir /opt/tests --pairwise --op all_reduce,alltoall", "test every link"},
    {"gpuward collectives --parse all_reduce.log --critical 250", "judge a saved output"},
};

int print_report(const Context& context, const CollectivesReport& report) {
    os::print(context.json ? collectives_json(report) : collectives_text(report, output_display(context)));
    return exit_code_of(report.verdict());
}

Result<int> judge_saved(const Context& context, const args::Arguments& arguments) {
    const auto thresholds = thresholds_of(arguments);
    if (!thresholds) return pass_on(thresholds);
    const auto operations = operations_of(arguments);
    if (!operations) return pass_on(operations);
    const auto hosts = named_hosts(arguments);
    if (!hosts) return pass_on(hosts);
    const auto gpus = arguments.integer("gpus-per-node", 1, gpu_limit);
    if (!gpus) return pass_on(gpus);
    const Expectation expected{.operation = operations->size() == 1 ? operations->front() : "",
                               .ranks = static_cast<int>(gpus->value_or(0) * (*hosts ? (*hosts)->size() : 1)),
                               .model = arguments.text("model").value_or("")};
    std::vector<Run> runs;
    for (const std::string& file : arguments.all("parse")) {
        const auto text = os::read_user_text(file, 64 * MiB);
        if (!text) return pass_on(text);
        for (Run& saved : read_saved_runs(*text, expected)) runs.push_back(std::move(saved));
    }
    return print_report(context, conclude_saved_runs(std::move(runs), *thresholds));
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    if (arguments.has("parse")) return judge_saved(context, arguments);
    const Environment caller = own_environment();
    const auto plan = plan_of(arguments, caller);
    if (!plan) return pass_on(plan);
    const auto settings = settings_of(context, arguments, plan->hosts, caller);
    if (!settings) return pass_on(settings);
    if (arguments.has("dry-run")) {
        (context.json ? print_plan_json : print_plan)(*plan, *settings);
        return 0;
    }
    const std::string& folder = settings->output_folder;
    if (!folder.empty() && ::mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) {
        return fail_system(errno, fmt::format("cannot make {}", folder));
    }
    return print_report(context, conclude_campaign(launch_campaign(*plan, *settings)));
}

} // namespace
} // namespace gpuward::cli::collectives_cli

namespace gpuward::cli {

extern const Command collectives_command{
    {.name = "collectives",
     .summary = "test the fabric with rccl-tests or nccl-tests, and name the bad nodes",
     .description =
         "Runs the tests on single hosts or on pairs, side by side, and retries a bad pair against good hosts "
         "until the fault is on a node or a link. Without --critical and --warn, speed is held against the "
         "published figure for the model, or else the fleet's median. Ctrl-C keeps the results so far. Exit "
         "codes: 0 pass, 1 warn, 2 fail, 3 unknown.",
     .options = collectives_cli::options,
     .examples = collectives_cli::examples},
    collectives_cli::run,
    unknown_exit,
    unknown_exit};

} // namespace gpuward::cli

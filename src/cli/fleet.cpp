#include "base/command_words.hpp"
#include "base/safe_text.hpp"
#include "cli/command.hpp"
#include "cli/host_options.hpp"
#include "cli/viewing.hpp"
#include "fleet/remote.hpp"
#include "fleet/report_stream.hpp"
#include "fleet/summary.hpp"
#include "os/files.hpp"

namespace gpuward::cli::fleet_cli {

using namespace fleet;

constexpr args::Option options[] = {
    hosts_option,
    host_file_option,
    {"via", 0, "ssh|srun", "default: srun for the hosts of our Slurm allocation, ssh for others"},
    {"check-args", 0, "WORDS", "for `gpuward check` on each node, such as '--idle --expect-gpus 8'"},
    {"remote-path", 0, "FILE", "gpuward on the nodes (default: the path of this one)"},
    {"ssh", 0, "WORDS", "the ssh command, such as 'ssh -l root'"},
    {"parallel", 0, "N", "nodes at a time (default 64)"},
    {"timeout", 0, "DURATION", "give up on a node after this long (default 60s)", "run-timeout"},
    {"max-age", 0, "DURATION", "a report that is read and is older than this is unknown (default 24h)"},
    {"dry-run", 'n', "", "print the commands, and run nothing"},
};

constexpr args::Example examples[] = {
    {"gpuward fleet --hosts 'n[001-512]'", "check these nodes through ssh"},
    {"salloc -N 16 gpuward fleet --check-args --idle", "check an allocation through srun"},
    {"pdsh -a gpuward check --json | gpuward fleet -", "digest reports that were gathered some other way"},
};

Result<RemoteChecks> checks_of(const args::Arguments& arguments, const std::optional<Hosts>& named) {
    RemoteChecks checks{.caller = own_environment()};
    const auto allocation = config::allocation_of(checks.caller);
    if (!named && !allocation)
        return fail_usage("name the nodes with --hosts, or give - to read their reports from standard input");
    const auto hosts = named ? *named : config::hosts_from_list(*allocation);
    if (!hosts) return pass_on(hosts);
    const auto check_arguments = words_of_option(arguments, "check-args");
    if (!check_arguments) return pass_on(check_arguments);
    const auto ssh = words_of_option(arguments, "ssh");
    if (!ssh) return pass_on(ssh);
    const auto parallel = arguments.integer("parallel", 1, 65'536);
    if (!parallel) return pass_on(parallel);
    const auto time_limit = arguments.duration("timeout");
    if (!time_limit) return pass_on(time_limit);
    if (*time_limit == Seconds{0}) return fail_usage("--timeout must be more than 0");

    checks.hosts = *hosts;
    if (const auto via = arguments.text("via")) checks.via = via == "srun" ? Via::srun : Via::ssh;
    checks.program =
        arguments.text("remote-path").value_or(os::Folder::machine().read_link("proc/self/exe").value_or("gpuward"));
    if (checks.program.starts_with('-')) return fail_usage("--remote-path cannot start with '-'");
    checks.check_arguments = *check_arguments;
    if (!ssh->empty()) checks.ssh_command = *ssh;
    checks.parallel = static_cast<std::size_t>(parallel->value_or(checks.parallel));
    checks.time_limit = time_limit->value_or(checks.time_limit);
    return checks;
}

Result<int> print_commands(const Context& context, const RemoteChecks& checks) {
    const auto commands = remote_commands(checks);
    if (!commands) return pass_on(commands);
    if (context.json) {
        JsonWriter json;
        json.begin_object().member("schema", 1).member("dry_run", true).member("commands", *commands);
        os::print(json.end_object().finish());
    } else {
        for (const auto& command : *commands) os::print(printable(command_line_of(command)) + "\n");
    }
    return 0;
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    const auto named = named_hosts(arguments);
    if (!named) return pass_on(named);
    Fleet fleet;
    if (arguments.operands.empty()) {
        const auto checks = checks_of(arguments, *named);
        if (!checks) return pass_on(checks);
        if (arguments.has("dry-run")) return print_commands(context, *checks);
        if (const auto ran = run_remote_checks(*checks, fleet); !ran) return pass_on(ran);
    } else {
        const auto max_age = arguments.duration("max-age");
        if (!max_age) return pass_on(max_age);
        for (const std::string& file : arguments.operands) {
            if (const auto read = read_reports(file, fleet); !read) return pass_on(read);
        }
        fleet.flag_old_reports(max_age->value_or(std::chrono::hours(24)), std::chrono::system_clock::now());
        if (*named) add_missing_hosts(**named, fleet);
    }
    const FleetSummary summary = summarise(fleet);
    for (const std::string& error : summary.errors) os::tell(error);
    os::print(context.json ? fleet_json(summary) : fleet_text(summary, output_display(context)));
    return exit_code_of(summary.verdict());
}

extern const Command definition{
    {.name = "fleet",
     .summary = "check many nodes, and show the odd ones out",
     .operand_usage = "[- | FILE...]",
     .operands = args::Operands::words,
     .description =
         "Runs `gpuward check` on every node, or reads reports of `gpuward check --json` from files or standard "
         "input; --hosts then says whose reports to expect. It groups equal findings, names the nodes that did "
         "not answer, and compares firmware, drivers, GPU counts, partition modes and temperatures. Exit codes: 0 "
         "pass, 1 warn, 2 fail, 3 unknown.",
     .options = options,
     .examples = examples},
    run,
    unknown_exit,
    unknown_exit};

} // namespace gpuward::cli::fleet_cli

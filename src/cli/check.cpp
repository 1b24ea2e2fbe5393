#include <algorithm>
#include <array>

#include "actions/selftest/selftest.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/settings.hpp"
#include "cli/sink_options.hpp"
#include "cli/viewing.hpp"
#include "health/acknowledge.hpp"
#include "health/checker.hpp"
#include "health/findings_record.hpp"
#include "os/files.hpp"
#include "render/check_views.hpp"
#include "sources/kernel_log/log_reader.hpp"

namespace gpuward::cli::check_cli {

constexpr std::size_t longest_note = 1000;

constexpr args::Option options[] = {
    gpus_option,
    {"idle", 0, "", "also check that the GPUs are empty: processes and memory"},
    {"expect-gpus", 0, "N", "how many GPUs the node must have, counting each partition"},
    {"max-procs-per-gpu", 0, "N", "run contexts too, and fail a GPU with more processes"},
    {"kernel-log", 0, "FILE", "read a saved dmesg or journal (- for standard input)"},
    {"format", 0, "text|json|nagios", "how to print the result (default text)"},
    jsonl_option,
    textfile_option,
    otlp_option,
    otlp_endpoint_option,
    {"ack", 0, "", "accept today's counters and log, so that only new faults count; what is still bad needs its NAME"},
    {"after-selftest", 0, "[full|quick]", "with --ack, first run the self-test, and acknowledge only if it passes"},
    {"note", 0, "TEXT", "with --ack, what was done; the history keeps it"},
    {"dry-run", 'n', "", "with --ack, only list what it would accept"},
    {"unack", 0, "", "take back every acknowledgement"},
    {"list", 0, "", "list the checks"},
    {"explain", 0, "NAME", "say what a check does, and show its settings"},
};

constexpr KeyOption key_options[] = {
    {"expect-gpus", "checks.gpu-count.expect_gpus"},
    {"max-procs-per-gpu", "checks.contexts.max_procs_per_gpu"},
};

constexpr args::Example examples[] = {
    {"gpuward check", "the checks that are safe on a busy node"},
    {"gpuward check --idle --gpus 0-3", "before a job: these must also be empty"},
    {"gpuward check ecc temperature --format nagios", "two checks, as a Nagios plugin"},
    {"gpuward check kernel-log --kernel-log dmesg.txt", "judge a saved log"},
    {"gpuward check --ack ecc --gpus 5 --note 'reset'", "after a repair"},
    {"gpuward check --ack --after-selftest", "the same, once the full self-test has passed"},
    {"gpuward demo --fault ecc check", "see what a fault looks like"},
};

Result<health::CheckRequest> request_of(const args::Arguments& arguments) {
    std::vector<std::string> names;
    for (const std::string& operand : arguments.operands) {
        for (const std::string_view name : split(operand, ',')) names.emplace_back(name);
    }
    const bool runs_default_set = names.empty();
    if (arguments.has("max-procs-per-gpu")) names.emplace_back("contexts");
    if (arguments.has("expect-gpus") && !runs_default_set) names.emplace_back("gpu-count");
    if (arguments.has("kernel-log")) names.emplace_back("kernel-log");
    const auto named = checks::find_checks(names);
    if (!named) return pass_on(named);
    for (const checks::Check* check : checks::checks_to_run({}, arguments.has("idle"))) {
        if (runs_default_set || check->set == checks::CheckSet::idle) names.emplace_back(check->name);
    }
    health::CheckRequest request{*checks::find_checks(names), *named};
    // The user's own file may be a slow pipe, so it is read here and has no deadline.
    if (const auto file = arguments.text("kernel-log")) request.saved_log = sources::read_saved_log(*file);
    return request;
}

Result<int> explain(const Context& context, const std::string& name, const config::Settings& settings) {
    const auto checks = checks::find_checks(std::array{name});
    if (!checks) return pass_on(checks);
    os::print(context.json ? render::check_list_json(*checks) : render::check_explanation(*checks->front(), settings));
    return 0;
}

/// It is not begun where the acknowledgement could not follow.
Result<checks::Report> selftest_first(const Context& context, const args::Arguments& arguments,
                                      const config::Settings& settings, const health::AckRequest& request) {
    if (request.dry_run) return fail_usage("--after-selftest puts work on the GPUs, so it does not go with --dry-run");
    if (const auto possible = health::check_that_it_can_be_kept(context.origin); !possible) return pass_on(possible);
    const auto level =
        arguments.text("after-selftest") == "quick" ? selftest::Thoroughness::quick : selftest::Thoroughness::full;
    // The acknowledgement is of the node's GPUs, whatever the caller's variables hide.
    return selftest::run_selftest(context.origin, settings, {.selectors = request.selectors, .level = level});
}

Result<int> acknowledge(const Context& context, const args::Arguments& arguments, const config::Settings& settings,
                        health::AckRequest request) {
    for (const std::string& operand : arguments.operands) {
        for (const std::string_view name : split(operand, ','))
            request.names.emplace_back(checks::find_checks(std::array{std::string(name)})->front()->name);
    }
    std::optional<checks::Report> tested;
    if (arguments.has("after-selftest")) {
        auto report = selftest_first(context, arguments, settings, request);
        if (!report) return pass_on(report);
        if (!context.json) os::print(render::report_text(*report, output_display(context)) + "\n");
        if (report->verdict() > Verdict::warn) {
            if (context.json) os::print(render::report_json(*report));
            os::tell("nothing was acknowledged, since the self-test did not pass");
            return exit_code_of(report->verdict());
        }
        request.tested = selftest::checks_passed(*report);
        tested = std::move(*report);
    }
    sources::Collector collector(context.origin);
    const auto outcome = health::acknowledge(collector, settings, request);
    if (!outcome) return pass_on(outcome);
    const render::AckView view{outcome->summary, outcome->accepted, outcome->left, request.dry_run,
                               tested ? &*tested : nullptr};
    os::print(context.json ? render::acknowledgement_json(view)
                           : render::acknowledgement_text(view, output_display(context)));
    // A script that returns the node to service goes by this.
    return tested && overall_verdict(outcome->left) == Verdict::fail ? exit_code_of(Verdict::fail) : 0;
}

Result<int> take_back(const Context& context, const args::Arguments& arguments, const std::string& note) {
    if (arguments.has("ack") || arguments.has("gpus") || arguments.has("dry-run") || arguments.has("after-selftest") ||
        !arguments.operands.empty())
        return fail_usage("--unack takes back everything, so it goes only with --note");
    if (const auto done = health::take_back_acknowledgements(context.origin, note); !done) return pass_on(done);
    const std::string message = "Took back every acknowledgement.";
    JsonWriter json;
    json.begin_object().member("schema", 1).member("acknowledged", false).member("message", message).end_object();
    os::print(context.json ? json.finish() : message + "\n");
    return 0;
}

void record_findings(const Context& context, const checks::Report& report) {
    const store::FindingChanges changes = health::finding_changes(report);
    if (changes.empty() || !report.snapshot.past.is_writable) return;
    const auto written = health::write_to_store(
        context.origin, [&](store::Database& database) { store::record_findings(database, changes); });
    if (!written) os::tell("these findings are not in the history: " + written.error().message);
}

Result<int> check(Context& context, const args::Arguments& arguments) {
    if (arguments.has("list")) {
        os::print(context.json ? render::check_list_json(checks::all_checks())
                               : render::check_list_text(checks::all_checks(), output_display(context)));
        return 0;
    }
    auto settings = settings_in_force(context, arguments, key_options);
    if (!settings) return pass_on(settings);
    if (const auto name = arguments.text("explain")) return explain(context, *name, *settings);
    auto request = request_of(arguments);
    if (!request) return pass_on(request);
    request->with_inventory = context.json;
    const auto selectors = selectors_of(arguments);
    if (!selectors) return pass_on(selectors);
    const std::string note = arguments.text("note").value_or("");
    if (note.size() > longest_note) return fail_usage("--note may have up to {} bytes", longest_note);
    if (arguments.has("unack")) return take_back(context, arguments, note);
    if (arguments.has("ack")) {
        return acknowledge(context, arguments, *settings,
                           {*selectors, {}, request->saved_log, note, arguments.has("dry-run")});
    }
    if (arguments.has("note") || arguments.has("dry-run")) return fail_usage("--note and --dry-run go with --ack");
    if (arguments.has("after-selftest")) return fail_usage("--after-selftest goes with --ack");
    request->remembers = true;
    sources::Collector collector(context.origin);
    const health::Checker checker(*settings, std::move(*request));
    const auto report = checker.run(collector, *selectors);
    if (!report) return pass_on(report);
    if (arguments.text("format") == "nagios") {
        os::print(render::report_nagios(*report));
    } else if (context.json || std::ranges::count(arguments.all("jsonl"), "-") == 0) { // text would spoil the lines
        os::print(context.json ? render::report_json(*report) : render::report_text(*report, output_display(context)));
    }
    if (report->snapshot.gpus_complete) tell_problems(report->snapshot); // otherwise a finding has them
    record_findings(context, *report);
    send_report(*report, *settings, arguments);
    return exit_code_of(report->verdict());
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    const auto format = arguments.text("format");
    if (format && format != "json" && context.json)
        return fail_usage("--json and --format {} exclude each other", *format);
    context.json = context.json || format == "json";
    auto code = check(context, arguments);
    if (code || format != "nagios") return code;
    os::print(render::nagios_unknown(code.error().message)); // Nagios shows only standard output
    return unknown_exit;
}

extern const Command definition{
    .spec = {.name = "check",
             .summary = "say whether this node's GPUs are fit for a job",
             .operand_usage = "[NAME...]",
             .operands = args::Operands::words,
             .description =
                 "Runs the named checks, or all that are safe on a busy node. It changes nothing on the GPUs. "
                 "Exits with 0 for pass, 1 for warn, 2 for fail and 3 for unknown or wrong usage.",
             .options = options,
             .examples = examples},
    .run = run,
    .failure_exit = unknown_exit,
    .usage_exit = unknown_exit,
    .answers_for_config = true};

} // namespace gpuward::cli::check_cli

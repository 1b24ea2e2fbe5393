#include "actions/audit/audit.hpp"

#include <fcntl.h>

#include <cerrno>
#include <climits>

#include "actions/audit/report.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "model/selector.hpp"
#include "os/files.hpp"
#include "os/terminal.hpp"

namespace gpuward::cli::audit_cli {

constexpr args::Option options[] = {
    {"pid", 'p', "PID", "follow a running process and its descendants, until it ends or you press Ctrl-C"},
    {"max-procs-per-gpu", 0, "N", "assert that no GPU ever has more than N of its processes"},
    {"expect-gpus", 0, "N", "assert that it uses exactly N GPUs in the course of its run"},
    {"only-gpus", 0, "SELECTORS", "assert that it uses no GPU but these"},
    {"max-memory", 0, "SIZE", "assert that its processes together never hold more than this on any one GPU"},
    {"on-unknown", 0, "fail|skip", "where an assertion cannot be decided: exit 121 (the default), or go on"},
    {"output", 'o', "FILE", "write the report there; as JSON with --json or a name that ends in .json"},
    {"log", 0, "FILE", "write every sample there, as CSV"},
    {"interval", 'i', "DURATION", "the time between samples (default 100ms)"},
    {"graphics", 0, "", "also look for Vulkan, OpenGL and video clients, once a second"},
};

constexpr args::Example examples[] = {
    {"gpuward audit -- python train.py", "which GPUs it used, and its peak memory"},
    {"gpuward audit --max-procs-per-gpu 1 -- torchrun --nproc-per-node 8 t.py", "fail if a rank strays"},
    {"gpuward audit --expect-gpus 1 -- pytest tests/gpu", "fail if the tests fell back to the CPU"},
    {"gpuward audit --output peak.json -- python step.py --batch 64", "for a tuner to read"},
    {"gpuward audit --pid 4242 --log samples.csv", "follow a job that is already running"},
};

Result<audit::AuditRequest> request_from(const Context& context, const args::Arguments& arguments) {
    const auto pid = arguments.integer("pid", 1, INT_MAX);
    const auto most_processes = arguments.integer("max-procs-per-gpu", 0, INT_MAX);
    const auto expected_gpus = arguments.integer("expect-gpus", 0, INT_MAX);
    const auto most_memory = arguments.size("max-memory");
    const auto interval = arguments.duration("interval");
    if (!pid) return pass_on(pid);
    if (!most_processes) return pass_on(most_processes);
    if (!expected_gpus) return pass_on(expected_gpus);
    if (!most_memory) return pass_on(most_memory);
    if (!interval) return pass_on(interval);
    if (pid->has_value() != arguments.operands.empty()) {
        return fail_usage("give either a command or --pid, as in: gpuward audit -- python train.py");
    }

    audit::AuditRequest request{.command = arguments.operands, .pid = *pid};
    request.assertions = {
        .max_procs_per_gpu = *most_processes, .max_memory_bytes = *most_memory, .expected_gpus = *expected_gpus};
    request.assertions.only_gpus = join(arguments.all("only-gpus"), ",");
    request.skip_unknown = arguments.text("on-unknown") == "skip";
    request.graphics = arguments.has("graphics");
    request.interval = interval->value_or(request.interval);
    request.read_timeout = context.request(Needs::nothing).timeout;
    if (request.interval < Seconds(0.01)) return fail_usage("--interval must be at least 10ms");
    return request;
}

Result<std::vector<std::string>> ids_of(std::string_view selectors, const Snapshot& snapshot) {
    std::vector<std::string> ids;
    if (snapshot.gpus.empty()) return ids; // the assertion will be undecided, which --on-unknown settles
    const auto chosen = select_gpus(selectors, snapshot.gpus);
    if (!chosen) return pass_on(chosen);
    for (const int index : *chosen) ids.push_back(snapshot.gpus[index].id());
    return ids;
}

/// Opened before the command starts, so that a wrong path does not cost a long run its report.
Result<os::Fd> create(const std::optional<std::string>& path) {
    if (!path) return os::Fd();
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC;
    os::Fd file(*path == "-" ? ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3) : ::open(path->c_str(), flags, 0666));
    if (!file) return fail_system(errno, "cannot write " + *path);
    return file;
}

Result<> deliver(const Context& context, const audit::AuditReport& report, const std::string& path,
                 const os::Fd& output) {
    const auto display = os::display_of(STDERR_FILENO, context.use_color(STDERR_FILENO));
    const bool as_json = context.json || to_lower(path).ends_with(".json");
    const auto for_stderr = [&] { return as_json ? audit::report_json(report) : audit::report_text(report, display); };
    if (!output) return os::write_all(STDERR_FILENO, for_stderr());

    const auto written =
        os::write_all(output.get(), as_json ? audit::report_json(report) : audit::report_text(report, {}));
    os::print_error(written ? audit::unmet_assertions_text(report, display) : for_stderr());
    if (!written) return fail("{}: {}", path, written.error().message);
    return {};
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    auto request = request_from(context, arguments);
    if (!request) return pass_on(request);

    sources::Collector collector(context.origin);
    timeline::Sampler sampler(collector, audit::sampling_plan(*request));
    const auto at_start = sampler.take();
    if (!at_start) return pass_on(at_start);
    if (arguments.has("only-gpus")) {
        const auto ids = ids_of(request->assertions.only_gpus, at_start->snapshot());
        if (!ids) return pass_on(ids);
        request->assertions.only_gpu_ids = *ids;
    }
    const auto output = create(arguments.text("output"));
    if (!output) return pass_on(output);
    const auto log = create(arguments.text("log"));
    if (!log) return pass_on(log);

    const auto outcome = audit::follow(*request, collector, sampler, at_start->snapshot(), *log);
    if (!outcome && outcome.error().system_code == 0) return pass_on(outcome);
    if (!outcome) {
        os::tell(outcome.error().message);
        return outcome.error().system_code == ENOENT ? 127 : 126;
    }
    const auto delivered = deliver(context, outcome->report, arguments.text("output").value_or(""), *output);
    if (!delivered) os::tell(delivered.error().message);
    if (outcome->log_failure) os::tell(fmt::format("{}: {}", *arguments.text("log"), outcome->log_failure->message));

    const int code = audit::exit_code_for(outcome->report);
    const bool lost_a_file = (*output && !delivered) || outcome->log_failure;
    return code == 0 && lost_a_file ? audit::exit_own_failure : code;
}

extern const Command definition{
    {.name = "audit",
     .summary = "run a command and report the GPUs and memory that it used",
     .operand_usage = "-- COMMAND...",
     .operands = args::Operands::command_line,
     .description = "Follows the command's whole process tree, ten times a second, and ends with a report on standard "
                    "error, which says what the GPUs show of a failure, as `gpuward job` does. The exit code is the "
                    "command's; after one that succeeded, it is 120 for a broken assertion "
                    "and 121 for one that could not be decided.",
     .options = options,
     .examples = examples},
    run,
    audit::exit_own_failure,
    audit::exit_own_failure};

} // namespace gpuward::cli::audit_cli

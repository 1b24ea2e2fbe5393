#include "history/job.hpp"

#include "cli/command.hpp"
#include "cli/host_options.hpp"
#include "cli/viewing.hpp"
#include "fleet/job_answers.hpp"
#include "history/reading.hpp"
#include "os/files.hpp"
#include "os/worker.hpp"
#include "render/history_views.hpp"

namespace gpuward::cli::job_cli {

constexpr args::Option options[] = {
    {"pod", 0, "NAME", "a pod, by its name, NAMESPACE/NAME or the start of its UID"},
    {"container", 0, "ID", "a container, by the start of its id"},
    {"pid", 'p', "PID", "whatever last had a GPU process with this PID"},
    hosts_option,
    host_file_option,
    via_option,
    remote_path_option,
    ssh_option,
    parallel_option,
    host_timeout_option,
    print_commands_option,
};

constexpr args::Example examples[] = {
    {"gpuward job 41207", "how a Slurm job used its GPUs, and what went wrong"},
    {"gpuward job --pod serving/chat-0", "the same for a pod"},
    {"gpuward job 41207 --hosts 'n[01-04]'", "ask each node that it ran on"},
    {"gpuward demo job 41207", "a job of the simulated week"},
};

Result<history::JobQuery> query_of(const args::Arguments& arguments) {
    std::vector<history::JobQuery> named;
    named.reserve(arguments.operands.size());
    for (const std::string& id : arguments.operands) named.push_back({"job", id});
    for (const char* kind : {"pod", "container", "pid"}) {
        for (const std::string& name : arguments.all(kind)) named.push_back({kind, name});
    }
    if (named.size() != 1)
        return fail_usage("name one job, as in `gpuward job 41207`, or one --pod, --container or --pid");
    return named.front();
}

Result<int> run_on_hosts(const Context& context, const args::Arguments& arguments, const history::JobQuery& query,
                         const Hosts& hosts) {
    std::vector<std::string> words{"job", "--json"};
    if (query.kind == "job") words.insert(words.end(), {"--", query.name});
    if (query.kind != "job") words.push_back(fmt::format("--{}={}", query.kind, query.name));
    const auto question = remote_question(arguments, hosts, std::move(words));
    if (!question) return pass_on(question);
    if (arguments.has("dry-run")) return print_commands(context, *question);
    const auto answers = fleet::ask_about_job(*question);
    if (!answers) return pass_on(answers);
    os::print(context.json ? fleet::job_answers_json(*answers)
                           : fleet::job_answers_text(*answers, output_display(context)));
    return fleet::hosts_that(*answers, fleet::JobAnswer::Kind::known).empty() ? 1 : 0;
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    const auto query = query_of(arguments);
    if (!query) return pass_on(query);
    const auto hosts = named_hosts(arguments);
    if (!hosts) return pass_on(hosts);
    if (*hosts) return run_on_hosts(context, arguments, *query, **hosts);
    if (const auto alone = refuse_without_hosts(arguments); !alone) return pass_on(alone);
    const Display display = output_display(context);
    const auto text =
        os::in_worker("reads the history", history::time_to_answer(context.request(Needs::nothing).timeout), [&] {
            return history::read_job(context.origin, *query).map([&](const JobReport& report) {
                return context.json ? render::job_json(report) : render::job_text(report, display);
            });
        });
    if (!text) return pass_on(text);
    os::print(*text);
    return 0;
}

extern const Command definition{
    .spec = {.name = "job",
             .summary = "show how a job used its GPUs, and why it may have failed",
             .operand_usage = "[ID]",
             .operands = args::Operands::words,
             .description =
                 "Draws the job's load and memory from this node's history, and says in plain words what the "
                 "GPUs show: a full GPU, a fault, GPUs that it never used, a rank that lags, or a hang. It acts "
                 "on none of that. With --hosts it asks each of those nodes, as `gpuward fleet` does. Exits with 1 for "
                 "a job that is not known.",
             .options = options,
             .examples = examples},
    .run = run};

} // namespace gpuward::cli::job_cli

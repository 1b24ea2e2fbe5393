#include "fleet/remote.hpp"

#include <algorithm>

#include "base/command_words.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "os/launch_pool.hpp"
#include "os/progress_line.hpp"
#include "slurm/srun.hpp"

namespace gpuward::fleet {
namespace {

CommandWords through_ssh(const RemoteChecks& checks, const std::string& host, const CommandWords& check) {
    // ssh keeps the first value of an option, so the user's own come before ours.
    CommandWords words = checks.ssh_command;
    words.insert(words.end(), {"-o", "BatchMode=yes", "-o", "ConnectTimeout=15", host});
    for (const std::string& word : check) words.push_back(shell_word(word)); // the node's shell splits them again
    return words;
}

CommandWords through_srun(const RemoteChecks& checks, const std::string& host, const CommandWords& check) {
    CommandWords words{"srun",
                       "--nodelist=" + host,
                       "--nodes=1",
                       "--ntasks=1",
                       "--ntasks-per-node=1",
                       "--mpi=none",
                       "--job-name=gpuward-fleet",
                       slurm::srun_time_option(checks.time_limit),
                       config::allocation_of(checks.caller) ? "--overlap" : "--immediate=20"};
    words.insert(words.end(), check.begin(), check.end());
    return words;
}

/// The line that best explains a failure, without the host's name, so that equal causes fall into one group.
std::string most_relevant_line(std::string_view errors, const std::string& host) {
    std::vector<std::string_view> lines = split_lines(errors);
    std::erase_if(lines, [](std::string_view line) { return trim(line).empty(); });
    while (lines.size() > 1 && contains(lines.back(), "Exited with exit code")) lines.pop_back();
    if (lines.empty()) return {};
    std::vector<std::string> words;
    for (const std::string_view word : split_words(lines.back().substr(0, 300))) {
        const std::size_t start = word.find('@') + 1;
        const std::string_view name = word.substr(start, word.find(':', start) - start);
        words.emplace_back(word);
        if (name == host) words.back().replace(start, name.size(), "HOST");
    }
    return join(words, " ");
}

std::string reason_for_silence(const os::ChildOutcome& outcome, const std::string& host, Seconds time_limit) {
    using End = os::ChildOutcome::End;
    if (outcome.end == End::timed_out) return fmt::format("no answer within {}", format_duration(time_limit));
    if (outcome.end == End::cancelled) return "interrupted";
    if (outcome.end == End::too_much_output) return "its answer was longer than 64 MiB";
    if (contains(outcome.output, "{")) return "its report was garbled";
    const std::string line = most_relevant_line(outcome.errors, host);
    return !line.empty() ? line : "no report, and " + os::describe_end(outcome);
}

/// Login scripts and banners can print around the report.
std::optional<NodeReport> report_in(std::string_view output) {
    while (!output.empty()) {
        const std::string_view line = take_line(output);
        std::string_view rest;
        const auto document = parse_json(line.substr(std::min(line.find('{'), line.size())), &rest);
        if (auto report = document.and_then(read_node_report)) return std::move(*report);
    }
    return std::nullopt;
}

void take_answer(const os::LaunchResult& result, const std::string& host, const RemoteChecks& checks, Fleet& fleet) {
    if (!result) return fleet.add_silent(host, result.error().message);
    auto report = report_in(result->output);
    if (!report) return fleet.add_silent(host, reason_for_silence(*result, host, checks.time_limit));
    report->host = host; // the name that the caller, and Slurm, know it by
    fleet.add(std::move(*report));
}

} // namespace

Result<std::vector<CommandWords>> remote_commands(const RemoteChecks& checks) {
    std::set<std::string> allocated;
    if (const auto list = config::allocation_of(checks.caller); list && !checks.via) {
        const auto hosts = config::hosts_from_list(*list);
        if (!hosts) return pass_on(hosts);
        allocated.insert(hosts->begin(), hosts->end());
    }
    CommandWords check{checks.program, "check", "--json"};
    check.insert(check.end(), checks.check_arguments.begin(), checks.check_arguments.end());
    std::vector<CommandWords> commands;
    commands.reserve(checks.hosts.size());
    for (const std::string& host : checks.hosts) {
        const bool srun = checks.via == Via::srun || allocated.contains(host);
        commands.push_back(srun ? through_srun(checks, host, check) : through_ssh(checks, host, check));
    }
    return commands;
}

Result<> run_remote_checks(const RemoteChecks& checks, Fleet& fleet) {
    const auto commands = remote_commands(checks);
    if (!commands) return pass_on(commands);
    const std::size_t total = checks.hosts.size();
    std::vector<bool> finished(total);
    std::size_t done = 0;
    os::LaunchPool pool(checks.parallel);
    for (std::size_t i = 0; i < total; ++i) {
        pool.add([&, i] { return os::Launch{(*commands)[i], checks.time_limit, checks.caller, false}; },
                 [&, i](const os::LaunchResult& result, Seconds) {
                     take_answer(result, checks.hosts[i], checks, fleet);
                     finished[i] = true;
                     ++done;
                 });
    }
    os::ProgressLine progress;
    const Deadline started = Clock::now();
    pool.run([&] {
        const Seconds each = (Clock::now() - started) / static_cast<double>(std::max<std::size_t>(done, 1));
        progress.show(fmt::format("{} of {} checked", done, counted(total, "node")),
                      done == 0 ? std::nullopt : std::optional(each * static_cast<double>(total - done)));
    });
    for (std::size_t i = 0; i < total; ++i) {
        if (!finished[i]) fleet.add_silent(checks.hosts[i], "interrupted");
    }
    return {};
}

} // namespace gpuward::fleet

#include "fleet/remote.hpp"

#include <algorithm>
#include <set>

#include "base/command_words.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "config/host_file.hpp"
#include "os/launch_pool.hpp"
#include "os/progress_line.hpp"
#include "render/styled_text.hpp"
#include "slurm/srun.hpp"

namespace gpuward::fleet {
namespace {

CommandWords through_ssh(const RemoteQuestion& question, const std::string& host, const CommandWords& command) {
    // ssh keeps the first value of an option, so the user's own come before ours.
    CommandWords words = question.ssh_command;
    words.insert(words.end(), {"-o", "BatchMode=yes", "-o", "ConnectTimeout=15", host});
    for (const std::string& word : command) words.push_back(shell_word(word)); // the node's shell splits them again
    return words;
}

CommandWords through_srun(const RemoteQuestion& question, const std::string& host, const CommandWords& command) {
    CommandWords words{"srun",
                       "--nodelist=" + host,
                       "--nodes=1",
                       "--ntasks=1",
                       "--ntasks-per-node=1",
                       "--mpi=none",
                       "--job-name=gpuward-fleet",
                       slurm::srun_time_option(question.time_limit),
                       config::allocation_of(question.caller) ? "--overlap" : "--immediate=20"};
    words.insert(words.end(), command.begin(), command.end());
    return words;
}

/// The line that best explains a failure, without the host's name, so that equal causes fall into one group.
std::string most_relevant_line(std::string_view errors, const std::string& host) {
    constexpr std::size_t searched_bytes = 64 * KiB;
    errors = trim(errors);
    std::vector<std::string_view> lines =
        split_lines(errors.substr(errors.size() - std::min(errors.size(), searched_bytes)));
    std::erase_if(lines, [](std::string_view line) { return trim(line).empty(); });
    // srun's two lines follow the cause in either order.
    const auto only_follows = [](std::string_view line) {
        return contains(line, "Exited with exit code") || contains(line, ": Terminating ") ||
               contains(line, "See `gpuward ");
    };
    while (lines.size() > 1 && only_follows(lines.back())) lines.pop_back();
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
    if (contains(outcome.output, "{\"")) return "its report was garbled";
    const std::string line = most_relevant_line(outcome.errors, host);
    return !line.empty() ? line : "no report, and " + os::describe_end(outcome);
}

/// Login scripts and banners can print around the report.
bool offer_documents(std::string_view output, const std::string& host, const TakeAnswer& take_answer) {
    constexpr int most_documents_tried = 1000;
    for (int tried = 0; tried < most_documents_tried && contains(output, "{"); ++tried) {
        output.remove_prefix(output.find('{'));
        std::string_view rest;
        auto document = parse_json(take_line(output), &rest);
        if (document && take_answer(host, std::move(*document))) return true;
    }
    return false;
}

} // namespace

Result<std::vector<CommandWords>> remote_commands(const RemoteQuestion& question) {
    std::set<std::string> allocated;
    if (const auto list = config::allocation_of(question.caller); list && !question.via && !question.launcher) {
        const auto hosts = config::hosts_from_list(*list);
        if (!hosts) return pass_on(hosts);
        allocated.insert(hosts->begin(), hosts->end());
    }
    CommandWords command{question.program};
    command.insert(command.end(), question.arguments.begin(), question.arguments.end());
    std::vector<CommandWords> commands;
    commands.reserve(question.hosts.size());
    for (const std::string& host : question.hosts) {
        if (question.launcher) {
            CommandWords& words = commands.emplace_back(question.launcher(host));
            words.insert(words.end(), command.begin(), command.end());
            continue;
        }
        if (host == question.own_host) {
            commands.push_back(command);
            continue;
        }
        const bool srun = question.via == Via::srun || allocated.contains(host);
        commands.push_back(srun ? through_srun(question, host, command) : through_ssh(question, host, command));
    }
    return commands;
}

Result<> ask_hosts(const RemoteQuestion& question, const TakeAnswer& take_answer, const TakeSilence& take_silence) {
    const auto commands = remote_commands(question);
    if (!commands) return pass_on(commands);
    const std::size_t total = question.hosts.size();
    std::vector<bool> finished(total);
    std::size_t done = 0;
    os::ProgressLine progress;
    os::LaunchPool pool(question.parallel);
    for (std::size_t i = 0; i < total; ++i) {
        pool.add([&, i] { return os::Launch{(*commands)[i], question.time_limit, question.caller, false}; },
                 [&, i](const os::LaunchResult& result, Seconds) {
                     const std::string& host = question.hosts[i];
                     if (question.prints_answers) progress.erase();
                     if (!result) {
                         take_silence(host, result.error().message, nullptr);
                     } else if (!offer_documents(result->output, host, take_answer)) {
                         take_silence(host, reason_for_silence(*result, host, question.time_limit), &*result);
                     }
                     finished[i] = true;
                     ++done;
                 });
    }
    const Deadline started = Clock::now();
    pool.run([&] {
        const Seconds each = (Clock::now() - started) / static_cast<double>(std::max<std::size_t>(done, 1));
        progress.show(fmt::format("{} of {} done", done, counted(total, "node")),
                      done == 0 ? std::nullopt : std::optional(each * static_cast<double>(total - done)));
    });
    for (std::size_t i = 0; i < total; ++i) {
        if (!finished[i]) take_silence(question.hosts[i], "interrupted", nullptr);
    }
    return {};
}

std::string lines_by_reason(std::string_view lead, const HostsByReason& hosts, const Display& display) {
    std::string text;
    for (const auto& [reason, names] : hosts) {
        if (!names.empty())
            text +=
                render::paragraph(fmt::format("{} {}: {}", lead, compress_host_list(names), reason), 2, display) + "\n";
    }
    return text;
}

} // namespace gpuward::fleet

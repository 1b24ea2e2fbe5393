#include <algorithm>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "cli/host_options.hpp"
#include "cli/pinning.hpp"
#include "cli/viewing.hpp"
#include "fleet/vacancies.hpp"
#include "os/back_off.hpp"
#include "os/files.hpp"
#include "os/interruption.hpp"

namespace gpuward::cli::free_cli {

constexpr Seconds usual_host_timeout{20};

constexpr args::Option options[] = {
    {"count", 'n', "N", "succeed only if there are N of one model (default 1)"},
    min_free_option,
    share_option,
    {"gpus", 'g', "SELECTORS", "look only at these: 3, 0-3, hip:2, cuda:2, renderD130, GPU-4344e78b", "gpu"},
    {"wait", 'w', "[DURATION]", "return when there are enough, without queueing; give up after DURATION"},
    {hosts_option.name, 0, hosts_option.value, hosts_option.help},
    host_file_option,
    via_option,
    remote_path_option,
    ssh_option,
    parallel_option,
    {"timeout", 0, "DURATION", "give up on a host after this long (default 20s)"},
    {print_commands_option.name, 0, "", print_commands_option.help},
};

constexpr args::Example examples[] = {
    {"gpuward free", "the idle GPUs, and who has the others"},
    {"gpuward free --min-free 20G", "those with room, in use or not"},
    {"gpuward free -n 4 --wait && echo ready", "return once there are four"},
    {"gpuward free -n 2 --hosts 'lab[1-6]'", "which of these servers has two"},
};

/// Where the request can never be met, it still lists the GPUs that are free one by one.
pin::Vacancy vacancy_beside(const Error& refusal, pin::PinRequest request, Pinning& pinning) {
    pin::Vacancy vacancy{pinning.context.origin.host_name()};
    request.count = 1;
    if (const auto single = pinning.admit(request); single && (*single)->look()) vacancy = (*single)->vacancy();
    vacancy.has_enough = false;
    vacancy.error = refusal.message;
    return vacancy;
}

Result<pin::Vacancy> vacancy_here(const Context& context, const pin::PinRequest& request) {
    Pinning pinning(context, request);
    if (const auto opened = pinning.open(pin::LeaseClient::Role::looks, pin::obstacle_needs); !opened)
        return pin::Vacancy{context.origin.host_name(), opened.error().message};
    const auto admission = pinning.admit(request);
    if (!admission && admission.error().is_usage) return pass_on(admission);
    if (!admission) return vacancy_beside(admission.error(), request, pinning);
    auto found = (*admission)->look();
    if (found && !*found && request.wait) found = wait_for_gpus(context, **admission);
    if (!found && !(*admission)->has_given_up()) return pin::Vacancy{context.origin.host_name(), found.error().message};
    return (*admission)->vacancy();
}

Result<int> run_here(const Context& context, const pin::PinRequest& request) {
    tell_if_simulated(context);
    const auto vacancy = vacancy_here(context, request);
    if (!vacancy) return pass_on(vacancy);
    if (context.json) {
        os::print(pin::vacancies_json({*vacancy}));
    } else if (!vacancy->free.empty() || !vacancy->taken.empty()) {
        os::print(pin::vacancy_text(*vacancy, output_display(context)));
    }
    if (vacancy->error) return fail("{}", *vacancy->error);
    if (const std::size_t count = vacancy->free.size(); !vacancy->has_enough && count > 0) {
        return fail("{} {} free, but not {} of one model", counted(count, "GPU"), count == 1 ? "is" : "are",
                    request.count.value_or(1));
    }
    return vacancy->has_enough ? 0 : 1;
}

Result<fleet::RemoteQuestion> question_for(const args::Arguments& arguments, const Hosts& hosts) {
    std::vector<std::string> words{"free", "--json"};
    for (const auto& [option, value] : arguments.options) {
        if (option == "count" || option == "min-free" || option == "gpus")
            words.push_back(fmt::format("--{}={}", option, value));
        if (option == "share") words.emplace_back("--share");
    }
    auto question = remote_question(arguments, hosts, std::move(words));
    if (question && !arguments.has("timeout")) question->time_limit = usual_host_timeout;
    if (question) question->prints_answers = true;
    return question;
}

Result<int> run_on_hosts(const Context& context, const fleet::RemoteQuestion& question,
                         const pin::PinRequest& request) {
    const Display display = output_display(context);
    const std::size_t width = std::ranges::max(mapped(question.hosts, &std::string::size));
    const auto show = [&](const pin::Vacancy& vacancy) {
        if (!context.json && !vacancy.error) os::print(pin::vacancy_line(vacancy, width, display));
    };
    os::BackOff rounds{Seconds(2), Seconds(15),
                       request.wait_limit ? deadline_after(*request.wait_limit) : Deadline::max()};
    for (bool is_first = true;; is_first = false) {
        // After the first round only good news is worth a line.
        const auto found = fleet::ask_about_vacancies(question, [&](const pin::Vacancy& vacancy) {
            if (is_first || vacancy.has_enough) show(vacancy);
        });
        if (!found) return pass_on(found);
        const bool has_enough = std::ranges::any_of(found->hosts, &pin::Vacancy::has_enough);
        bool has_hope = false;
        for (std::size_t at = 0; at < found->hosts.size(); ++at)
            has_hope = has_hope || !found->has_answered[at] || !found->hosts[at].error;
        const bool goes_on = request.wait && !has_enough && has_hope && !os::interrupted();
        if (is_first && !context.json) os::print(fleet::host_errors_text(*found, display));
        if (is_first && goes_on) os::tell("no host has enough yet; asking again until one has");
        if (goes_on && rounds.wait()) continue;
        if (context.json) os::print(pin::vacancies_json(found->hosts));
        return has_enough ? 0 : 1;
    }
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    auto request = pin_request(arguments);
    if (!request) return pass_on(request);
    request->only_prints = true;
    request->count = request->count.value_or(1);
    const auto hosts = named_hosts(arguments);
    if (!hosts) return pass_on(hosts);
    if (!*hosts) return refuse_without_hosts(arguments).and_then([&] { return run_here(context, *request); });
    const auto question = question_for(arguments, **hosts);
    if (!question) return pass_on(question);
    return arguments.has("dry-run") ? print_commands(context, *question) : run_on_hosts(context, *question, *request);
}

extern const Command definition{
    {.name = "free",
     .summary = "list the GPUs that are free to take, here or on many hosts",
     .description = "Lists the GPUs that `gpuward run -n` would take, and says why each other one is not free. It "
                    "leases nothing, so use `run` to get one. Exits with 1 where no host has enough.",
     .options = options,
     .examples = examples},
    run};

} // namespace gpuward::cli::free_cli

#include "cli/nvidia_smi.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "compat/nvidia_smi/nvidia_query.hpp"
#include "os/files.hpp"
#include "render/status_view.hpp"

namespace gpuward::cli {
namespace nvidia_smi_cli {
namespace {

constexpr Seconds query_deadline{2}; // callers allow nvidia-smi 3 s
constexpr Seconds usual_interval{5};
constexpr int invalid_argument_exit = 2, not_found_exit = 6, no_driver_exit = 9, other_error_exit = 255;

constexpr auto options = std::to_array<args::Option>({
    query_gpu_option,
    query_apps_option,
    {"query-remapped-rows", 0, "FIELDS", "nvidia-smi's fields on remapped rows, likewise"},
    {"format", 0, "FORMAT", "csv, which may be followed by ,noheader and ,nounits"},
    nvidia_id_option,
    loop_option,
    loop_ms_option,
    {"filename", 'f', "FILE", "write there in place of standard output"},
    {"list-gpus", 'L', "", "list each GPU with its UUID"},
    {"help-query-gpu", 0, "", "list the fields of --query-gpu"},
    {"help-query-compute-apps", 0, "", "list the fields of --query-compute-apps"},
    {"help-query-remapped-rows", 0, "", "list the fields of --query-remapped-rows"},
});

constexpr auto examples = std::to_array<args::Example>({
    {"nvidia-smi --query-gpu=index,memory.used --format=csv,noheader,nounits", "memory in use, in MiB"},
    {"nvidia-smi -L", "one line for each GPU"},
});

using QueryTarget = nvidia_smi::NvidiaQuery::Subject;
using QueryOption = std::pair<std::string_view, QueryTarget>;

constexpr auto query_options = std::to_array<QueryOption>({{"query-gpu", QueryTarget::gpus},
                                                           {"query-compute-apps", QueryTarget::compute_apps},
                                                           {"query-remapped-rows", QueryTarget::remapped_rows}});

std::vector<QueryOption> queries_in(const args::Arguments& arguments) {
    std::vector<QueryOption> given;
    for (const QueryOption& option : query_options) {
        if (arguments.has(option.first)) given.push_back(option);
    }
    return given;
}

using Rows = std::span<const nvidia_smi::NvidiaRow>;

/// Prints what `lines` makes of the GPUs that --id and --gpus name, once or in a loop. ENODEV stands for none.
Result<int> print_rows(const Context& context, const args::Arguments& arguments, Needs needs,
                       const std::function<std::string(Rows)>& lines) {
    const auto repetition = repetition_of(arguments);
    if (!repetition) return pass_on(repetition);
    const std::string_view selector = arguments.has("id") ? "id" : "gpus";
    const std::string ids = join(arguments.all(selector), ",");
    sources::Request request = context.request(needs);
    if (arguments.has(selector)) request.needs |= Needs::board | Needs::runtime_index; // serials, and hip:N
    request.timeout = context.read_timeout.value_or(query_deadline);
    tell_if_simulated(context);
    return sample_repeatedly(context, request, *repetition, [&](const Snapshot& snapshot) -> Result<int> {
        if (snapshot.gpus.empty()) {
            return Failure(Error{explain_no_gpus(snapshot), snapshot.gpus_complete ? ENODEV : ENXIO});
        }
        const auto rows =
            arguments.has(selector) ? nvidia_smi::nvidia_rows_named(snapshot, ids) : nvidia_smi::nvidia_rows(snapshot);
        if (rows.empty()) {
            return Failure(Error{fmt::format("no GPU matches '{}'; `gpuward ids` lists them", ids), ENODEV, true});
        }
        os::print(lines(rows));
        return 0;
    });
}

int list_fields(std::span<const nvidia_smi::NvidiaField> fields) {
    std::string text;
    for (const nvidia_smi::NvidiaField& field : fields) {
        text += fmt::format("\"{}\"", field.name);
        if (!field.alias.empty()) text += fmt::format(" or \"{}\"", field.alias);
        text += field.get != nullptr ? "\n" : " (always [N/A])\n";
    }
    os::print(text);
    return 0;
}

Result<> send_output_to(const std::string& path) {
    const os::Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (!file || ::dup2(file.get(), STDOUT_FILENO) < 0) return fail_system(errno, fmt::format("cannot write {}", path));
    return {};
}

Result<int> answer(Context& context, const args::Arguments& arguments) {
    if (arguments.has("help-query-gpu")) return list_fields(nvidia_smi::nvidia_gpu_fields());
    if (arguments.has("help-query-compute-apps")) return list_fields(nvidia_smi::nvidia_app_fields());
    if (arguments.has("help-query-remapped-rows")) return list_fields(nvidia_smi::nvidia_remapped_row_fields());
    if (const auto path = arguments.text("filename")) {
        if (const auto sent = send_output_to(*path); !sent) return pass_on(sent);
    }
    if (is_nvidia_query(arguments)) return run_nvidia_query(context, arguments);
    if (arguments.has("list-gpus")) {
        return print_rows(context, arguments, Needs::name | Needs::board, nvidia_smi::nvidia_gpu_list);
    }
    if (arguments.has("format")) return fail_usage("ERROR: --format needs --query-gpu or --query-compute-apps.");
    // People and scripts run it bare to learn whether there is a GPU.
    return print_rows(context, arguments, render::status_view_needs, [&](Rows rows) {
        return render::status_view(*rows.front().snapshot, nvidia_smi::gpus_of(rows), output_display(context));
    });
}

/// nvidia-smi writes its errors on standard output, and scripts look for them there.
int report(const Error& error) {
    if (error.is_usage && error.system_code == 0) {
        os::print(printable(error.message) + "\n\n");
        return invalid_argument_exit;
    }
    os::tell(error.message);
    if (error.system_code == ENODEV) {
        os::print("No devices were found\n");
        return not_found_exit;
    }
    if (error.system_code != ENXIO) return other_error_exit;
    os::print("NVIDIA-SMI has failed because it couldn't communicate with the GPU driver.\n\n");
    return no_driver_exit;
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    const auto code = answer(context, arguments);
    return code ? *code : report(code.error());
}

bool is_known_option(std::string_view word) {
    const std::string_view name = take_until(word, '=');
    const auto matches = [&](const args::Option& option) {
        if (name.starts_with("--")) return name.substr(2) == option.name;
        return name.size() > 1 && name[1] == option.letter;
    };
    return std::ranges::any_of(options, matches) || std::ranges::any_of(global_options(), matches);
}

} // namespace
} // namespace nvidia_smi_cli

extern const Command nvidia_smi_command{
    {.name = "nvidia-smi",
     .summary = "",
     .description = "This is gpuward, answering nvidia-smi's queries for GPUs of any vendor. It changes no setting.",
     .options = nvidia_smi_cli::options,
     .examples = nvidia_smi_cli::examples},
    nvidia_smi_cli::run,
    nvidia_smi_cli::other_error_exit};

Result<Repetition> repetition_of(const args::Arguments& arguments) {
    constexpr std::int64_t most = 1'000'000'000;
    const auto count = arguments.integer("count", 1, most);
    if (!count) return pass_on(count);
    const auto milliseconds = arguments.integer("loop-ms", 1, most);
    if (!milliseconds) return pass_on(milliseconds);
    const auto interval = arguments.text("loop") == "" ? nvidia_smi_cli::usual_interval : arguments.duration("loop");
    if (!interval) return pass_on(interval);
    if (*interval && **interval <= Seconds(0)) return fail_usage("--loop must be more than 0");
    const Repetition repetition{*milliseconds ? std::chrono::milliseconds(**milliseconds) : *interval, *count};
    if (repetition.count && !repetition.interval) return fail_usage("--count needs --loop");
    return repetition;
}

bool is_nvidia_query(const args::Arguments& arguments) {
    return !nvidia_smi_cli::queries_in(arguments).empty();
}

Result<int> run_nvidia_query(Context& context, const args::Arguments& arguments) {
    const auto given = nvidia_smi_cli::queries_in(arguments);
    if (given.size() != 1) return fail_usage("Only one --query-* switch can be used at a time.");
    if (context.json || !arguments.operands.empty()) {
        return fail_usage("nvidia-smi's queries go with neither --json nor gpuward's own fields");
    }
    std::vector<std::string> format = arguments.list("format");
    if (arguments.has("no-header")) format.emplace_back("noheader");
    const auto& [option, subject] = given.front();
    const auto query = nvidia_smi::NvidiaQuery::parse(subject, arguments.list(option), format);
    if (!query) return pass_on(query);
    std::string heading = query->heading();
    return nvidia_smi_cli::print_rows(context, arguments, query->needs(),
                                      [&](auto rows) { return std::exchange(heading, "") + query->lines(rows); });
}

int nvidia_smi_main(Context& context, std::span<const std::string> words) {
    std::vector<std::string> line{"nvidia-smi"};
    for (const std::string& word : words) {
        line.push_back(word.starts_with("-lms") ? "--loop-ms" + word.substr(4) : word);
        if (word.size() > 1 && word.front() == '-' && !nvidia_smi_cli::is_known_option(line.back())) {
            const auto error = fail_usage("ERROR: Option {} is not recognized. Please run 'nvidia-smi -h'.", word);
            return nvidia_smi_cli::report(error.value());
        }
    }
    return dispatch(context, line);
}

} // namespace gpuward::cli

#include "cli/nvidia_smi.hpp"

#include <fcntl.h>

#include <cerrno>

#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/viewing.hpp"
#include "compat/nvidia_smi/link.hpp"
#include "os/files.hpp"
#include "render/node_views.hpp"

namespace gpuward::cli::nvidia_smi_cli {

using namespace nvidia_smi;

constexpr Seconds query_deadline{2}; // callers allow nvidia-smi 3 s

constexpr args::Example examples[] = {
    {"nvidia-smi --query-gpu=index,memory.used --format=csv,noheader,nounits", "memory in use, in MiB"},
    {"nvidia-smi -L", "one line for each GPU"},
};

using SmiRows = std::span<const NvidiaRow>;

/// Prints what `lines` makes of the GPUs that --id and --gpus name, once or in a loop.
Result<int> print_rows(const Context& context, const args::Arguments& arguments, Needs needs,
                       const std::function<std::string(SmiRows)>& lines) {
    const auto repetition = repetition_of(arguments);
    if (!repetition) return pass_on(repetition);
    const std::string_view selector = arguments.has("id") ? "id" : "gpus";
    const auto ids = arguments.has(selector) ? std::optional(join(arguments.all(selector), ",")) : std::nullopt;
    sources::Request request = context.request(needs);
    if (ids) request.needs |= Needs::board | Needs::runtime_index; // serials, and hip:N
    request.timeout = context.read_timeout.value_or(query_deadline);
    tell_if_simulated(context);
    return sample_repeatedly(context, request, *repetition, [&](const Snapshot& snapshot) -> Result<int> {
        const auto rows = chosen_rows(snapshot, ids);
        if (!rows) return pass_on(rows);
        os::print(lines(*rows));
        return 0;
    });
}

Result<int> run_query(Context& context, const args::Arguments& arguments) {
    const auto given = subjects_in(arguments);
    if (given.size() != 1) return fail_usage("Only one --query-* switch can be used at a time.");
    if (context.json || !arguments.operands.empty()) {
        return fail_usage("nvidia-smi's queries go with neither --json nor gpuward's own fields");
    }
    std::vector<std::string> format = arguments.list("format");
    if (arguments.has("no-header")) format.emplace_back("noheader");
    const auto query = NvidiaQuery::parse(given.front(), arguments.list(given.front().option), format);
    if (!query) return pass_on(query);
    std::string heading = query->heading();
    return print_rows(context, arguments, query->needs(),
                      [&](auto rows) { return std::exchange(heading, "") + query->lines(rows); });
}

Result<> send_output_to(const std::string& path) {
    const os::Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (!file || ::dup2(file.get(), STDOUT_FILENO) < 0) return fail_system(errno, fmt::format("cannot write {}", path));
    return {};
}

Result<int> answer(Context& context, const args::Arguments& arguments) {
    if (const auto help = field_help(arguments)) {
        os::print(*help);
        return 0;
    }
    if (const auto path = arguments.text("filename")) {
        if (const auto sent = send_output_to(*path); !sent) return pass_on(sent);
    }
    if (!subjects_in(arguments).empty()) return run_query(context, arguments);
    if (arguments.has("list-gpus")) return print_rows(context, arguments, Needs::name | Needs::board, nvidia_gpu_list);
    if (arguments.has("format")) return fail_usage("ERROR: --format needs --query-gpu or --query-compute-apps.");
    // People and scripts run it bare to learn whether there is a GPU.
    return print_rows(context, arguments, render::status_view_needs, [&](SmiRows rows) {
        return render::status_view(*rows.front().snapshot, gpus_of(rows), output_display(context));
    });
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    const auto code = answer(context, arguments);
    return code ? *code : report(code.error());
}

int link_main(Context& context, std::span<const std::string> words) {
    const auto line = as_own_command(words, global_options());
    return line ? dispatch(context, *line) : report(line.error());
}

extern const Command definition{
    {.name = "nvidia-smi",
     .summary = "",
     .description = "This is gpuward, answering nvidia-smi's queries for GPUs of any vendor. It changes no setting.",
     .options = link_options,
     .examples = examples},
    run,
    other_error_exit};

} // namespace gpuward::cli::nvidia_smi_cli

#include "cli/nvidia_smi.hpp"

#include <fcntl.h>

#include <cerrno>

#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/viewing.hpp"
#include "compat/nvidia_smi/callers_gpus.hpp"
#include "compat/nvidia_smi/link.hpp"
#include "compat/nvidia_smi/link_matrix.hpp"
#include "compat/nvidia_smi/long_report.hpp"
#include "os/files.hpp"
#include "render/node_views.hpp"
#include "sources/runtime_view.hpp"

namespace gpuward::cli::nvidia_smi_cli {

using namespace nvidia_smi;

constexpr Seconds query_deadline{2}; // callers allow nvidia-smi 3 s

constexpr args::Example examples[] = {
    {"nvidia-smi --query-gpu=index,memory.used --format=csv,noheader,nounits", "memory in use, in MiB"},
    {"nvidia-smi -L", "one line for each GPU"},
    {"nvidia-smi -q -d MEMORY", "each GPU's memory, in the long form"},
    {"nvidia-smi topo -m", "how the GPUs are connected"},
};

using SmiRows = std::span<const NvidiaRow>;

/// `gpuward query` is about the node, like every other command. The link is about what its caller can run on.
enum class SmiScope : std::uint8_t { node, caller };

Result<Snapshot> within_scope(const Context& context, SmiScope scope, Snapshot snapshot) {
    if (scope == SmiScope::node) return snapshot;
    const visibility::Machine machine = sources::describe_machine(snapshot, context.origin.root);
    return with_callers_gpus(std::move(snapshot), machine, own_environment());
}

/// Prints what `lines` makes of the GPUs that --id and --gpus name, once or in a loop.
Result<int> print_rows(const Context& context, const args::Arguments& arguments, SmiScope scope, Needs needs,
                       const std::function<std::string(SmiRows)>& lines) {
    const auto repetition = repetition_of(arguments);
    if (!repetition) return pass_on(repetition);
    const std::string_view selector = arguments.has("id") ? "id" : "gpus";
    const auto ids = arguments.has(selector) ? std::optional(join(arguments.all(selector), ",")) : std::nullopt;
    sources::Request request = context.request(needs);
    if (ids) request.needs |= Needs::board | Needs::runtime_index; // serials, and hip:N
    if (scope == SmiScope::caller) request.needs |= Needs::runtime_index;
    request.timeout = context.read_timeout.value_or(query_deadline);
    tell_if_simulated(context);
    bool notes_due = scope == SmiScope::caller;
    return sample_repeatedly(context, request, *repetition, [&](Snapshot whole) -> Result<int> {
        const auto snapshot = within_scope(context, scope, std::move(whole));
        if (!snapshot) return pass_on(snapshot);
        const auto rows = chosen_rows(*snapshot, ids);
        if (!rows) return pass_on(rows);
        os::print(lines(*rows));
        if (std::exchange(notes_due, false)) std::ranges::for_each(snapshot->notes, os::tell);
        return 0;
    });
}

Result<int> print_query(const Context& context, const args::Arguments& arguments, SmiScope scope) {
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
    return print_rows(context, arguments, scope, query->needs(),
                      [&](auto rows) { return std::exchange(heading, "") + query->lines(rows); });
}

Result<int> run_query(Context& context, const args::Arguments& arguments) {
    return print_query(context, arguments, SmiScope::node);
}

Result<> send_output_to(const std::string& path) {
    const os::Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (file && ::dup2(file.get(), STDOUT_FILENO) >= 0) return {};
    // With its errno, `report` would take this for a failure of the GPUs.
    return fail("cannot write {}: {}", path, describe_errno(errno));
}

Result<int> answer(Context& context, const args::Arguments& arguments) {
    if (const auto help = field_help(arguments)) {
        os::print(*help);
        return 0;
    }
    if (const auto one = confirm_one_request(arguments); !one) return pass_on(one);
    if (const auto path = arguments.text("filename")) {
        if (const auto sent = send_output_to(*path); !sent) return pass_on(sent);
    }
    if (!subjects_in(arguments).empty()) return print_query(context, arguments, SmiScope::caller);
    const auto print = [&](Needs needs, const std::function<std::string(SmiRows)>& lines) {
        return print_rows(context, arguments, SmiScope::caller, needs, lines);
    };
    if (arguments.has("list-gpus")) return print(Needs::name | Needs::board, nvidia_gpu_list);
    if (arguments.has("matrix")) {
        return print(Needs::topology | Needs::pci_routes, link_matrix);
    }
    if (arguments.has("query")) {
        const auto long_report = LongReport::parse(arguments.list("display"));
        if (!long_report) return pass_on(long_report);
        return print(long_report->needs(), [&](SmiRows rows) { return long_report->text(rows); });
    }
    // People and scripts run it bare to learn whether there is a GPU.
    // Like the vendor's table, it names programs and offers no GPU as free.
    return print(without(render::status_view_needs, Needs::availability | Needs::process_scripts) | Needs::firmware,
                 [&](SmiRows rows) { return bare_table(rows, output_display(context)); });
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
     .operand_usage = "[topo]",
     .operands = args::Operands::words,
     .description = "This is gpuward, answering nvidia-smi's queries for GPUs of any vendor. It changes no setting. "
                    "It lists the AMD and Hygon GPUs that ROCr leaves you, by the numbers that CUDA_VISIBLE_DEVICES "
                    "and HIP_VISIBLE_DEVICES take. gpuward's own commands count in PCI order.",
     .options = link_options,
     .examples = examples},
    run,
    other_error_exit};

} // namespace gpuward::cli::nvidia_smi_cli

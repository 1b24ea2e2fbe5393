#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/nvidia_smi.hpp"
#include "cli/viewing.hpp"
#include "compat/nvidia_smi/link.hpp"
#include "render/query_view.hpp"

namespace gpuward::cli::query_cli {

constexpr args::Option options[] = {
    gpus_option,
    {"format", 0, "FORMAT", "csv (the default), table or json; csv may be followed by ,noheader and ,nounits"},
    {"no-header", 0, "", "leave out the line of names"},
    nvidia_smi::loop_option,
    nvidia_smi::loop_ms_option,
    {"count", 0, "N", "with --loop, stop after N samples"},
    {"list", 0, "", "list the fields"},
    nvidia_smi::query_gpu_option,
    nvidia_smi::query_apps_option,
    nvidia_smi::id_option,
};

constexpr args::Example examples[] = {
    {"gpuward query index,name,memory_used_bytes", "three fields of every GPU, as CSV"},
    {"gpuward query temperature_c --gpus 0 --no-header", "one number"},
    {"gpuward query time,id,power_w --loop 1", "a log, until it is stopped"},
    {"gpuward query --query-gpu=index,memory.free --format=csv", "what nvidia-smi would print"},
};

struct Format {
    bool table = false;
    bool json = false;
    bool with_heading = true;
};

Result<Format> format_of(const args::Arguments& arguments) {
    Format format{.with_heading = !arguments.has("no-header")};
    for (const std::string& typed : arguments.list("format")) {
        const std::string word = to_lower(typed);
        if (word == "table") {
            format.table = true;
        } else if (word == "json") {
            format.json = true;
        } else if (word == "noheader") {
            format.with_heading = false;
        } else if (word != "csv" && word != "nounits") {
            return fail_usage("--format takes csv, table or json, and not '{}'", typed);
        }
    }
    return format;
}

Result<render::GpuQuery> query_of(const args::Arguments& arguments) {
    std::vector<std::string> names;
    for (const std::string& operand : arguments.operands) {
        for (const std::string_view name : split(operand, ',')) {
            if (!trim(name).empty()) names.emplace_back(trim(name));
        }
    }
    if (names.empty()) {
        return fail_usage("name the fields, as in `gpuward query index,name,busy_percent`; --list shows them all");
    }
    auto query = render::GpuQuery::parse(names);
    if (!query && contains(join(names, ","), ".")) {
        return fail_usage("{}\nnvidia-smi's names, such as memory.used, go after --query-gpu=", query.error().message);
    }
    return query;
}

Result<int> run(Context& context, const args::Arguments& typed) {
    if (!nvidia_smi::subjects_in(typed).empty()) return nvidia_smi_cli::run_query(context, typed);
    args::Arguments arguments = typed;
    if (const auto id = typed.text("id")) arguments.options.emplace_back("gpus", *id);
    auto format = format_of(arguments);
    if (!format) return pass_on(format);
    context.json = context.json || format->json;
    if (arguments.has("list")) return list_fields(context, render::gpu_field_entries());
    const auto query = query_of(arguments);
    if (!query) return pass_on(query);
    const auto repetition = repetition_of(arguments);
    if (!repetition) return pass_on(repetition);

    tell_if_simulated(context);
    const SnapshotView view = [&](const Snapshot& snapshot, std::span<const int> gpus) {
        if (context.json) return query->json(snapshot, gpus);
        if (format->table) return query->table(snapshot, gpus, format->with_heading, output_display(context));
        return query->csv(snapshot, gpus, std::exchange(format->with_heading, false));
    };
    return sample_repeatedly(context, context.request(query->needs(), arguments), *repetition,
                             [&](Snapshot snapshot) { return show(context, arguments, std::move(snapshot), view); });
}

extern const Command definition{
    {.name = "query",
     .summary = "print chosen fields of each GPU, for scripts",
     .operand_usage = "FIELD,...",
     .operands = args::Operands::words,
     .description = "Only the files that those fields need are read. A missing value is an empty cell, never 0, and "
                    "--json says why it is missing. Beside the fields of --list there are `time` and `host`.",
     .options = options,
     .examples = examples},
    run};

} // namespace gpuward::cli::query_cli

#include <array>

#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/nvidia_smi.hpp"
#include "cli/viewing.hpp"
#include "os/files.hpp"
#include "render/field_list.hpp"
#include "render/query_view.hpp"

namespace gpuward::cli {
namespace query_cli {
namespace {

constexpr auto options = std::to_array<args::Option>({
    gpus_option,
    {"format", 0, "FORMAT", "csv (the default), table or json; csv may be followed by ,noheader and ,nounits"},
    {"no-header", 0, "", "leave out the line of names"},
    loop_option,
    loop_ms_option,
    {"count", 0, "N", "with --loop, stop after N samples"},
    {"list", 0, "", "list the fields"},
    query_gpu_option,
    query_apps_option,
    nvidia_id_option,
});

constexpr auto examples = std::to_array<args::Example>({
    {"gpuward query index,name,memory_used_bytes", "three fields of every GPU, as CSV"},
    {"gpuward query temperature_c --gpus 0 --no-header", "one number"},
    {"gpuward query time,id,power_w --loop 1", "a log, until it is stopped"},
    {"gpuward query --query-gpu=index,memory.free --format=csv", "what nvidia-smi would print"},
});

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

Result<int> list_fields(const Context& context) {
    const auto entries = render::gpu_field_entries();
    os::print(context.json ? render::field_list_json(entries)
                           : render::field_list_view(entries, output_display(context)));
    return 0;
}

Result<int> run(Context& context, const args::Arguments& typed) {
    if (is_nvidia_query(typed)) return run_nvidia_query(context, typed);
    args::Arguments arguments = typed;
    if (const auto id = typed.text("id")) arguments.options.emplace_back("gpus", *id);
    auto format = format_of(arguments);
    if (!format) return pass_on(format);
    context.json = context.json || format->json;
    if (arguments.has("list")) return list_fields(context);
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

} // namespace
} // namespace query_cli

extern const Command query_command{
    {.name = "query",
     .summary = "print chosen fields of each GPU, for scripts",
     .operand_usage = "FIELD,...",
     .operands = args::Operands::words,
     .description = "Only the files that those fields need are read. A missing value is an empty cell, never 0, and "
                    "--json says why it is missing. Beside the fields of --list there are `time` and `host`.",
     .options = query_cli::options,
     .examples = query_cli::examples},
    query_cli::run};

} // namespace gpuward::cli

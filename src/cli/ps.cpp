#include <algorithm>
#include <array>
#include <climits>
#include <set>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/viewing.hpp"
#include "model/process_query.hpp"
#include "os/files.hpp"
#include "render/process_view.hpp"
#include "render/remarks.hpp"
#include "render/status_json.hpp"

namespace gpuward::cli::ps_cli {

constexpr args::Option options[] = {
    gpus_option,
    {"user", 'u', "USERS", "only these users, by name or number"},
    {"job", 'j', "JOBS", "only these Slurm jobs or steps: 41000, 41000.0"},
    {"container", 0, "NAMES", "only these containers or pods, by the start of an ID or a pod's name", "pod"},
    {"pid", 'p', "PIDS", "only these processes"},
    {"all", 'a', "", "also processes that only opened the driver"},
    {"sort", 0, "FIELDS", "amounts sort largest first; +FIELD is ascending and -FIELD descending"},
    {"output", 'o', "FIELDS", "these columns; with + before the first, the usual ones and these"},
    {"format", 0, "table|csv|json", "table by default"},
    {"no-header", 0, "", "leave out the headings"},
    {"list", 0, "", "list the fields"},
};

constexpr args::Example examples[] = {
    {"gpuward ps --gpus 0 --sort memory", "who holds GPU 0, largest first"},
    {"gpuward ps --job 41000", "where each process of a Slurm job is"},
    {"gpuward ps --user alice -o pid --no-header", "only the PIDs"},
    {"gpuward ps -o +command --json", "everything, with command lines"},
};

constexpr std::array usual_csv_fields{"index",     "pid",        "user",    "name",         "memory_bytes", "age_s",
                                      "slurm_job", "slurm_step", "pod_uid", "container_id", "alive",        "stray"};

/// What the options ask for.
struct Listing {
    ProcessFilter filter;
    std::vector<SortKey> order;
    std::vector<const ProcessField*> fields;
    bool usual_fields = true; // before `fields`
    bool attached = false;
    bool selects_gpus = false;
    bool with_heading = true;
    bool csv = false;
};

Result<ProcessFilter> filter_of(const args::Arguments& arguments) {
    for (const char* name : {"user", "job", "container", "pid", "output", "sort"}) {
        // An unset shell variable must not turn a filter into "everything".
        if (arguments.has(name) && arguments.list(name).empty()) {
            return fail_usage("--{} was given an empty value", name);
        }
    }
    ProcessFilter filter{arguments.list("user"), arguments.list("job"), arguments.list("container")};
    for (const std::string& text : arguments.list("pid")) {
        const auto pid = parse_unsigned(text);
        if (!pid || *pid > INT_MAX) return fail_usage("--pid takes process IDs, and '{}' is not one", text);
        filter.pids.push_back(static_cast<int>(*pid));
    }
    return filter;
}

Result<Listing> listing_of(const args::Arguments& arguments) {
    auto filter = filter_of(arguments);
    if (!filter) return pass_on(filter);
    Listing listing{.filter = std::move(*filter),
                    .attached = arguments.has("all"),
                    .selects_gpus = arguments.has("gpus"),
                    .with_heading = !arguments.has("no-header"),
                    .csv = arguments.text("format") == "csv"};
    for (const std::string& name : arguments.list("sort")) {
        const auto key = parse_sort_key(name);
        if (!key) return pass_on(key);
        listing.order.push_back(*key);
    }
    const std::vector<std::string> names = arguments.list("output");
    listing.usual_fields = names.empty() || names.front().starts_with('+');
    for (const std::string& name : names) {
        const auto field = find_process_field(name.substr(name.starts_with('+') ? 1 : 0));
        if (!field) return pass_on(field);
        if (std::ranges::count(listing.fields, *field) == 0) listing.fields.push_back(*field);
    }
    return listing;
}

Needs needs_of(const Listing& listing, bool json) {
    Needs needs = usual_process_needs;
    if (listing.usual_fields && !json && !listing.csv) needs |= Needs::process_commands;
    if (listing.usual_fields && (json || !listing.csv)) needs |= Needs::process_ranks;
    for (const ProcessField* field : listing.fields) needs |= field->needs;
    for (const SortKey& key : listing.order) needs |= key.field->needs;
    return needs;
}

std::vector<ProcessRow> rows_of(const Listing& listing, const Snapshot& snapshot, std::span<const int> gpus) {
    std::vector<ProcessRow> rows = process_rows(snapshot, listing.attached);
    std::erase_if(rows, [&](const ProcessRow& row) {
        const bool elsewhere =
            listing.selects_gpus && (row.use == nullptr || std::ranges::count(gpus, row.use->gpu) == 0);
        return elsewhere || !listing.filter.passes(*row.process);
    });
    const std::array by_gpu{*parse_sort_key("index")};
    sort_rows(rows, by_gpu);
    sort_rows(rows, listing.order);
    const auto is_per_gpu = [](const ProcessField* field) { return field->scope == ProcessScope::on_gpu; };
    if (!listing.usual_fields && std::ranges::none_of(listing.fields, is_per_gpu)) {
        std::set<const Process*> seen; // its other rows would say the same
        std::erase_if(rows, [&](const ProcessRow& row) { return !seen.insert(row.process).second; });
    }
    return rows;
}

std::vector<const ProcessField*> with_chosen(std::vector<const ProcessField*> usual, const Listing& listing) {
    if (!listing.usual_fields) usual.clear();
    for (const ProcessField* field : listing.fields) {
        if (std::ranges::count(usual, field) == 0) usual.push_back(field);
    }
    return usual;
}

std::string as_json(const Listing& listing, const Snapshot& snapshot, std::span<const int> gpus,
                    std::span<const ProcessRow> rows) {
    JsonWriter json = render::begin_document(snapshot);
    json.member("processes_complete", lists_every_process_on(gpus, snapshot)).key("processes");
    auto usual = render::process_fields_read(usual_process_needs | Needs::process_ranks);
    render::write_processes(json, rows, with_chosen(std::move(usual), listing));
    return json.end_object().finish();
}

std::string as_csv(const Listing& listing, std::span<const ProcessRow> rows) {
    auto usual = mapped(usual_csv_fields, [](const char* name) { return *find_process_field(name); });
    return render::process_csv(rows, with_chosen(std::move(usual), listing), listing.with_heading);
}

std::string as_table(const Listing& listing, const Snapshot& snapshot, std::span<const ProcessRow> rows,
                     Display display) {
    if (!listing.fields.empty() && !display.terminal) display.width = SIZE_MAX; // a script gets what it named, whole
    const auto has_rank = [](const ProcessRow& row) { return row.process->rank.value_or(std::nullopt).has_value(); };
    std::vector<const ProcessField*> extra;
    if (std::ranges::any_of(rows, has_rank)) extra.push_back(*find_process_field("rank"));
    return (listing.usual_fields ? render::usual_process_table(snapshot, rows, with_chosen(extra, listing), display)
                                 : render::process_table(rows, listing.fields))
        .text(display, listing.with_heading);
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    context.json = context.json || arguments.text("format") == "json";
    if (arguments.has("list")) return list_fields(context, render::process_field_entries());
    const auto listing = listing_of(arguments);
    if (!listing) return pass_on(listing);
    tell_if_simulated(context);
    return collect_and_show(
        context, arguments, needs_of(*listing, context.json), [&](const Snapshot& snapshot, auto gpus) {
            const std::vector<ProcessRow> rows = rows_of(*listing, snapshot, gpus);
            if (context.json) return as_json(*listing, snapshot, gpus, rows);
            if (const auto limit = render::visibility_remark(snapshot, gpus)) os::tell(limit->text);
            return listing->csv ? as_csv(*listing, rows) : as_table(*listing, snapshot, rows, output_display(context));
        });
}

extern const Command definition{
    {.name = "ps",
     .summary = "list the processes on each GPU",
     .description = "There is one row for each process on each GPU, with the memory that it holds on that GPU alone. "
                    "Lists are separated by commas.",
     .options = options,
     .examples = examples},
    run};

} // namespace gpuward::cli::ps_cli

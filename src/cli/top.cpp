#include <algorithm>

#include "cli/command.hpp"
#include "cli/settings.hpp"
#include "tui/live_view.hpp"

namespace gpuward::cli::top_cli {

constexpr args::Option options[] = {
    gpus_option,
    {"interval", 'n', "SECONDS", "between refreshes, down to 0.1 (default 1)"},
    {"span", 0, "DURATION", "the time that the charts show, from 10s to 24h (default 15m with a history, else 1m)"},
    {"sort", 0, "gpu|memory|load|cpu|age|pid|user|name", "the order to start with"},
    {"group", 0, "none|job|user", "the grouping to start with"},
    {"filter", 0, "WORDS", "the filter to start with"},
};

constexpr args::Example examples[] = {
    {"gpuward top", "watch every GPU and process"},
    {"gpuward top --interval 0.1 --filter $USER", "watch your own processes start"},
    {"gpuward top --span 6h", "see what the monitor has recorded since this morning"},
    {"gpuward demo top", "try it without a GPU"},
};

template <class Choice>
Choice chosen(std::span<const std::string_view> names, const std::optional<std::string>& name) {
    return name ? static_cast<Choice>(std::ranges::find(names, *name) - names.begin()) : Choice{};
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    if (context.json) return fail_usage("top has no JSON; use `gpuward status --json` or `gpuward monitor`");
    const auto interval = arguments.duration("interval");
    if (!interval) return pass_on(interval);
    if (*interval && **interval < tui::shortest_interval) return fail_usage("--interval must be at least 0.1 seconds");
    const auto span = arguments.duration("span");
    if (!span) return pass_on(span);
    if (*span && (**span < tui::shortest_span || **span > tui::longest_span))
        return fail_usage("--span must be from 10s to 24h");
    const auto selectors = selectors_of(arguments);
    if (!selectors) return pass_on(selectors);
    auto settings = settings_in_force(context, arguments);
    if (!settings) return pass_on(settings);

    tui::TopRequest request{context.origin, std::move(*settings), *selectors};
    request.interval = interval->value_or(request.interval);
    return tui::run_live_view(request,
                              {.order = chosen<tui::Order>(tui::order_names, arguments.text("sort")),
                               .grouping = chosen<tui::ProcessGrouping>(tui::grouping_names, arguments.text("group")),
                               .filter = arguments.text("filter").value_or(""),
                               .span = *span},
                              context.use_color(STDOUT_FILENO));
}

extern const Command definition{
    {.name = "top",
     .summary = "watch GPUs, processes and health, live",
     .description = "The keys are on the bottom line, and ? explains them all. Left and Right show one device at a "
                    "time, with its history and its partitions.",
     .options = options,
     .examples = examples},
    run};

} // namespace gpuward::cli::top_cli

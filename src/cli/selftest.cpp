#include "actions/selftest/selftest.hpp"

#include "cli/command.hpp"
#include "cli/settings.hpp"
#include "cli/viewing.hpp"
#include "os/files.hpp"
#include "render/check_views.hpp"

namespace gpuward::cli::selftest_cli {

constexpr args::Option options[] = {
    gpus_option,
    {"level", 0, "quick|full", "quick, the default, aims at 30 s and suits a prolog; full is for return to service"},
    {"duration", 0, "DURATION", "how long the stress lasts (default 10s, or 10m at the full level)"},
    {"seed", 0, "N", "use the patterns of an earlier run, whose JSON gives its seed"},
    {"list", 0, "", "list its checks; gpuward check --explain NAME describes one"},
};

constexpr args::Example examples[] = {
    {"gpuward selftest", "test every GPU"},
    {"gpuward selftest --gpus 5 --level full --duration 1h", "burn one in"},
    {"gpuward check --ack --after-selftest", "after a repair: test, and if it passes, accept the old faults"},
    {"gpuward demo --fault memory-test selftest", "see what a fault looks like"},
};

Result<selftest::SelftestRequest> request_of(const args::Arguments& arguments) {
    const auto selectors = selectors_of(arguments);
    if (!selectors) return pass_on(selectors);
    const auto stress = arguments.duration("duration", config::longest_stress);
    if (!stress) return pass_on(stress);
    const auto seed = arguments.integer("seed", 0, UINT32_MAX);
    if (!seed) return pass_on(seed);
    return selftest::SelftestRequest{*selectors, own_environment(), selftest::level_named(arguments.text("level")),
                                     *stress, *seed};
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    if (arguments.has("list")) {
        os::print(context.json ? render::check_list_json(checks::selftest_checks())
                               : render::check_list_text(checks::selftest_checks(), output_display(context)));
        return 0;
    }
    const auto request = request_of(arguments);
    if (!request) return pass_on(request);
    const auto settings = settings_in_force(context, arguments);
    if (!settings) return pass_on(settings);
    const auto report = selftest::run_selftest(context.origin, *settings, *request);
    if (!report) return pass_on(report);
    os::print(context.json ? render::report_json(*report) : render::report_text(*report, output_display(context)));
    tell_problems(report->snapshot);
    return exit_code_of(report->verdict());
}

extern const Command definition{
    .spec = {.name = "selftest",
             .summary = "prove that idle GPUs compute, remember and copy correctly",
             .description =
                 "Puts verified work on all chosen GPUs side by side, through the HIP or CUDA runtime that jobs use. "
                 "A GPU that is in use is refused. Wrong data fails, and a GPU that is slower than its twins or its "
                 "past warns. Ctrl-C keeps the results so far. Exits with 0 for pass, 1 for warn, 2 for fail and 3 for "
                 "unknown or wrong usage.",
             .options = options,
             .examples = examples},
    .run = run,
    .failure_exit = unknown_exit,
    .usage_exit = unknown_exit,
    .answers_for_config = true};

} // namespace gpuward::cli::selftest_cli

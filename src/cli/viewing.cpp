#include "cli/viewing.hpp"

#include <unistd.h>

#include <thread>

#include "checks/readiness.hpp"
#include "cli/settings.hpp"
#include "os/files.hpp"
#include "os/terminal.hpp"
#include "timeline/sampler.hpp"

namespace gpuward::cli {

Display output_display(const Context& context) {
    return os::display_of(STDOUT_FILENO, context.use_color(STDOUT_FILENO));
}

Result<int> show(const Context& context, const args::Arguments& arguments, Snapshot snapshot,
                 const SnapshotView& view) {
    const auto gpus = select(arguments, snapshot);
    if (!gpus) {
        if (context.json && snapshot.gpus.empty()) {
            if (snapshot.errors.empty()) snapshot.errors.push_back(gpus.error().message);
            os::print(view(snapshot, {}).value_or(""));
        }
        return pass_on(gpus);
    }
    const auto text = view(snapshot, *gpus);
    if (!text) return pass_on(text);
    os::print(*text);
    return 0;
}

Result<int> collect_and_show(const Context& context, const args::Arguments& arguments, Needs needs,
                             const SnapshotView& view) {
    return sample_repeatedly(context, context.request(needs, arguments), {},
                             [&](Snapshot snapshot) { return show(context, arguments, std::move(snapshot), view); });
}

int list_fields(const Context& context, const std::vector<render::FieldEntry>& entries) {
    os::print(context.json ? render::field_list_json(entries)
                           : render::field_list_view(entries, output_display(context)));
    return 0;
}

void tell_if_simulated(const Context& context) {
    if (context.origin.simulated && !context.json) os::tell("this node is simulated");
}

Result<Repetition> repetition_of(const args::Arguments& arguments) {
    constexpr std::int64_t most = 1'000'000'000;
    constexpr Seconds usual_interval{5};
    const auto count = arguments.integer("count", 1, most);
    if (!count) return pass_on(count);
    const auto milliseconds = arguments.integer("loop-ms", 1, most);
    if (!milliseconds) return pass_on(milliseconds);
    const auto interval = arguments.text("loop") == "" ? usual_interval : arguments.duration("loop");
    if (!interval) return pass_on(interval);
    if (*interval && **interval <= Seconds(0)) return fail_usage("--loop must be more than 0");
    const Repetition repetition{*milliseconds ? std::chrono::milliseconds(**milliseconds) : *interval, *count};
    if (repetition.count && !repetition.interval) return fail_usage("--count needs --loop");
    return repetition;
}

Result<int> sample_repeatedly(const Context& context, const sources::Request& request, Repetition repetition,
                              const std::function<Result<int>(Snapshot)>& each) {
    sources::Collector collector(context.origin);
    std::optional<config::Settings> settings;
    if (wants_any(request.needs, Needs::availability)) settings = settings_or_defaults(context);
    Snapshot told;
    const auto show_one = [&](Snapshot snapshot) {
        if (settings) checks::add_availability(snapshot, *settings);
        const bool news = snapshot.errors != told.errors || snapshot.notes != told.notes;
        told.errors = snapshot.errors;
        told.notes = snapshot.notes;
        const bool any_gpu = !snapshot.gpus.empty(); // without one, the command's failure gives the errors
        auto outcome = each(std::move(snapshot));
        if (news && any_gpu) tell_problems(told);
        return outcome;
    };
    if (!repetition.interval) return collector.collect(request, true).and_then(show_one);

    const auto sleep_until = [](Deadline due) {
        std::this_thread::sleep_until(due);
        return timeline::Wake::due;
    };
    int exit_code = 0;
    std::int64_t taken = 0;
    const auto consume = [&](Result<timeline::Sample> sample) -> Result<bool> {
        const Result<int> outcome = sample ? show_one(std::move(sample->report.snapshot)) : pass_on(sample);
        if (!outcome) return pass_on(outcome);
        exit_code = *outcome;
        return exit_code == 0 && ++taken != repetition.count && os::print_failure() == 0;
    };
    const auto ran = timeline::Sampler(collector, {request, *repetition.interval}).run(sleep_until, consume);
    return ran.map([&] { return exit_code; });
}

} // namespace gpuward::cli

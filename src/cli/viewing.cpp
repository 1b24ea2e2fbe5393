#include "cli/viewing.hpp"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "os/files.hpp"
#include "os/terminal.hpp"

namespace gpuward::cli {

Display output_display(const Context& context) {
    return os::display_of(STDOUT_FILENO, context.use_color(STDOUT_FILENO));
}

Result<int> show(const Context& context, const args::Arguments& arguments, Snapshot snapshot, const View& view) {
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

Result<int> collect_and_show(const Context& context, const args::Arguments& arguments, Needs needs, const View& view) {
    return sample_repeatedly(context, context.request(needs, arguments), {},
                             [&](Snapshot snapshot) { return show(context, arguments, std::move(snapshot), view); });
}

void tell_if_simulated(const Context& context) {
    if (context.origin.simulated && !context.json) os::tell("this node is simulated");
}

Result<int> sample_repeatedly(const Context& context, const sources::Request& request, Repetition repetition,
                              const std::function<Result<int>(Snapshot)>& each) {
    sources::Collector collector(context.origin);
    Snapshot told;
    Deadline next = Clock::now();
    for (std::int64_t taken = 1;; ++taken) {
        auto snapshot = collector.collect(request, !repetition.interval);
        if (!snapshot) return pass_on(snapshot);
        const bool news = snapshot->errors != told.errors || snapshot->notes != told.notes;
        told.errors = snapshot->errors;
        told.notes = snapshot->notes;
        const bool any_gpu = !snapshot->gpus.empty(); // else the failure itself gives the errors
        auto outcome = each(std::move(*snapshot));
        if (news && any_gpu) tell_problems(told);
        if (outcome != 0 || !repetition.interval || taken == repetition.count || os::print_failure() != 0)
            return outcome;
        next = std::max(Clock::now(), next + std::chrono::duration_cast<Clock::duration>(*repetition.interval));
        std::this_thread::sleep_until(next);
    }
}

} // namespace gpuward::cli

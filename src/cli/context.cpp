#include "cli/context.hpp"

#include "base/environment.hpp"
#include "base/text.hpp"
#include "model/selector.hpp"
#include "os/files.hpp"

namespace gpuward::cli {

bool Context::use_color(int fd) const {
    if (color != ColorChoice::automatic) return color == ColorChoice::always;
    return own_variable("NO_COLOR").value_or("").empty() && own_variable("TERM") != "dumb" && ::isatty(fd) == 1;
}

sources::Request Context::request(Needs needs) const {
    return {.needs = needs, .timeout = read_timeout.value_or(sources::Request().timeout)};
}

sources::Request Context::request(Needs needs, const args::Arguments& arguments) const {
    sources::Request narrowed = request(needs | selection_needs(arguments));
    narrowed.gpus = join(arguments.all("gpus"), ",");
    return narrowed;
}

Result<Snapshot> Context::collect(Needs needs) const {
    return sources::Collector(origin).collect(request(needs), true);
}

Result<std::string> selectors_of(const args::Arguments& arguments) {
    if (arguments.has("gpus") && arguments.list("gpus").empty()) return fail_usage("--gpus was given an empty list");
    return join(arguments.all("gpus"), ",");
}

Needs selection_needs(const args::Arguments& arguments) {
    return selector_needs(join(arguments.all("gpus"), ","));
}

Result<std::vector<int>> select(const args::Arguments& arguments, const Snapshot& snapshot) {
    if (snapshot.gpus.empty()) return fail("{}", explain_no_gpus(snapshot));
    if (arguments.has("gpus")) return select_gpus(join(arguments.all("gpus"), ","), snapshot.gpus);
    return all_indexes(snapshot);
}

void tell_problems(const Snapshot& snapshot) {
    for (const std::string& error : snapshot.errors) os::tell(error);
    for (const std::string& note : snapshot.notes) os::tell(note);
}

} // namespace gpuward::cli

#include "cli/pinning.hpp"

#include <utility>

#include "base/text.hpp"
#include "cli/settings.hpp"
#include "os/files.hpp"

namespace gpuward::cli {

namespace {

config::Settings settings_for_pinning(const Context& context) {
    config::Settings settings = settings_or_defaults(context);
    settings.read_timeout = context.read_timeout.value_or(settings.read_timeout);
    return settings;
}

pin::Collect collect_in_worker(const sources::Origin& origin) {
    return [origin, collector = std::shared_ptr<sources::Collector>()](const sources::Request& request,
                                                                       bool last) mutable {
        if (!collector) collector = std::make_shared<sources::Collector>(origin);
        return (last ? std::exchange(collector, nullptr) : collector)->collect(request, last);
    };
}

} // namespace

Result<pin::PinRequest> pin_request(const args::Arguments& arguments) {
    using visibility::PinStyle;
    const auto count = arguments.integer("count", 1, gpu_limit);
    if (!count) return pass_on(count);
    const auto min_free = arguments.size("min-free");
    if (!min_free) return pass_on(min_free);
    if (const auto sensible = pin::parse_min_free(arguments.text("min-free").value_or("0")); !sensible)
        return fail_usage("--min-free {}", sensible.error().message);

    pin::PinRequest request{.count = *count, .min_free_bytes = *min_free};
    if (arguments.has("gpus")) request.selectors = join(arguments.all("gpus"), ",");
    request.share = arguments.has("share");
    request.wait = arguments.has("wait");
    if (!arguments.text("wait").value_or("").empty()) {
        const auto limit = arguments.duration("wait");
        if (!limit) return pass_on(limit);
        request.wait_limit = *limit;
    }
    const auto style = arguments.text("pin");
    if (style == "both") request.style = PinStyle::both;
    if (style == "hip") request.style = PinStyle::hip;
    if (style == "index") request.style = PinStyle::index;
    return request;
}

Pinning::Pinning(const Context& of_command, const pin::PinRequest& request)
    : context(of_command), node(request, settings_for_pinning(of_command), collect_in_worker(of_command.origin)) {}

Result<> Pinning::open(std::optional<pin::LeaseClient::Role> role, Needs more) {
    auto opened = role ? pin::LeaseClient::open(context.origin, *role) : pin::LeaseClient(std::nullopt);
    if (!opened) return pass_on(opened);
    leases = std::move(*opened);
    if (auto read = node.read_afresh(more); !read) return read;
    if (node.snapshot().gpus.empty()) return {};
    for (const std::string& error : node.snapshot().errors) os::tell(error);
    return {};
}

Result<std::unique_ptr<pin::Admission>> Pinning::admit(const pin::PinRequest& request) {
    return pin::Admission::begin(request, node, leases, context.origin.root);
}

void tell_if_no_leases_are_kept(const Context& context) {
    if (sources::lease_folder_for(context.origin)) return;
    os::tell("a simulated or saved node keeps leases and a queue only if GPUWARD_STATE_DIR names a folder");
}

pin::Admission::Step wait_for_gpus(const Context& context, pin::Admission& admission) {
    const auto joined = admission.begin_waiting();
    if (!joined) return pass_on(joined);
    os::tell(*joined);
    tell_if_no_leases_are_kept(context);
    for (;;) {
        if (auto step = admission.wait_until(Deadline::max()); !step || *step) return step;
    }
}

Result<pin::Pinned> plan_pin(const Context& context, const pin::PinRequest& request, pin::LeaseClient::Role role) {
    const bool takes = role == pin::LeaseClient::Role::command;
    Pinning pinning(context, request);
    // Nothing is leased by `env`, so other runs' leases matter only to its search for GPUs.
    const bool heeds_leases = !request.only_prints || pin::surveys_node(request);
    const auto opened =
        pinning.open(heeds_leases ? std::optional(role) : std::nullopt, takes ? Needs::nothing : Needs::name);
    if (!opened) return pass_on(opened);
    const auto admission = pinning.admit(request);
    if (!admission) return pass_on(admission);
    auto pinned = takes ? (*admission)->take() : (*admission)->look();
    const Clock::time_point began = Clock::now();
    const bool waits = pinned && !*pinned && takes && request.wait;
    if (waits) pinned = wait_for_gpus(context, **admission);
    if (!pinned) return pass_on(pinned);
    if (!*pinned) return (*admission)->refuse();
    for (const std::string& warning : (*pinned)->plan.warnings) os::tell(warning);
    if (waits || (takes && ::isatty(STDERR_FILENO) == 1)) {
        const std::string after = waits ? ", after waiting " + format_duration(Clock::now() - began) : "";
        os::tell("running on " + visibility::gpus_text((*pinned)->gpus) + after);
    }
    return std::move(**pinned);
}

} // namespace gpuward::cli

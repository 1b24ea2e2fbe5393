#include "cli/pinning.hpp"

#include "base/text.hpp"
#include "os/files.hpp"
#include "sources/runtime_view.hpp"

namespace gpuward::cli {

namespace {

/// A user cannot mend the node's config file, so a fault in it must not keep them from every GPU.
config::Settings settings_for_pinning(const Context& context) {
    const auto loaded = config::load_settings(context.config_file);
    if (!loaded) os::tell(loaded.error().message + "; judging GPUs by the default settings");
    config::Settings settings = loaded.value_or(config::Settings());
    settings.read_timeout = context.read_timeout.value_or(settings.read_timeout);
    return settings;
}

} // namespace

Result<pin::PinRequest> pin_request(const args::Arguments& arguments) {
    using visibility::PinStyle;
    const auto count = arguments.integer("count", 1, gpu_limit);
    if (!count) return pass_on(count);
    const auto min_free = arguments.size("min-free");
    if (!min_free) return pass_on(min_free);
    // Taken as bytes, `--min-free 20` or `--min-free 20000` would accept a GPU that is full.
    if (const auto bare = parse_unsigned(arguments.text("min-free").value_or("")); bare && *bare > 0 && *bare < MiB) {
        return fail_usage("--min-free {0} would be {0} bytes; give it a unit, as in 20G or 512M", *bare);
    }

    pin::PinRequest request{.count = *count, .min_free_bytes = *min_free};
    if (arguments.has("gpus")) request.selectors = join(arguments.all("gpus"), ",");
    if (request.min_free_bytes && !request.count && !request.selectors && !arguments.has("per-rank")) request.count = 1;
    const auto style = arguments.text("pin");
    if (style == "both") request.style = PinStyle::both;
    if (style == "hip") request.style = PinStyle::hip;
    if (style == "index") request.style = PinStyle::index;
    return request;
}

Result<Pinned> plan_pin(const Context& context, const pin::PinRequest& request, pin::LeaseClient& leases,
                        pin::Commitment commitment) {
    const config::Settings settings = settings_for_pinning(context);
    const pin::TakeSnapshot take_snapshot = [&](Needs more) {
        sources::Request reading = pin::reading_for(request, settings);
        reading.needs |= more;
        return sources::Collector(context.origin).collect(reading, true);
    };
    const auto snapshot = take_snapshot(commitment == pin::Commitment::look ? Needs::name : Needs::nothing);
    if (!snapshot) return pass_on(snapshot);
    if (!snapshot->gpus.empty()) {
        for (const std::string& error : snapshot->errors) os::tell(error);
    }

    const Environment environment = own_environment();
    visibility::Machine machine = sources::describe_machine(*snapshot, context.origin.root);
    const auto demand = pin::make_demand(request, *snapshot, machine, environment, settings);
    if (!demand) return pass_on(demand);
    auto gpus = pin::admit(request, *demand, *snapshot, settings, take_snapshot, leases, commitment);
    if (!gpus) return pass_on(gpus);
    pin::PinPlan plan = pin::make_plan(request, *demand, *gpus, *snapshot, machine, environment);
    for (const std::string& warning : plan.warnings) os::tell(warning);
    return Pinned{std::move(machine), std::move(*gpus), std::move(plan)};
}

} // namespace gpuward::cli

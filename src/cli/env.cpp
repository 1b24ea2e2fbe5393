#include "actions/pin/env_formats.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "cli/pinning.hpp"
#include "os/files.hpp"

namespace gpuward::cli::env_cli {

constexpr args::Option options[] = {
    pinned_gpus_option,
    idle_count_option,
    min_free_option,
    {"format", 'f', "sh|fish|docker|podman", "commands for a shell (default sh), or flags for a container"},
    pin_style_option,
};

constexpr args::Example examples[] = {
    {"eval \"$(gpuward env --gpus 2,3)\"", "pin this shell to GPUs 2 and 3"},
    {"gpuward env -n 1 --format fish | source", "pin fish to a GPU that is idle now"},
    {"docker run $(gpuward env --gpus 0 --format docker) IMAGE", "give a container GPU 0"},
};

Result<std::string> flags_output(const Context& context, std::string_view format, const pin::PinRequest& request,
                                 const pin::Pinned& pinned) {
    using pin::ContainerEngine;
    const ContainerEngine podman = ::geteuid() == 0 ? ContainerEngine::podman : ContainerEngine::rootless_podman;
    const auto flags = pin::container_flags(format == "docker" ? ContainerEngine::docker : podman, pinned.gpus,
                                            request.style, pinned.machine, context.origin.root);
    if (!flags) return pass_on(flags);
    if (!context.json) return join(*flags, " ") + "\n";
    return JsonWriter().begin_object().member("schema", 1).member("flags", *flags).end_object().finish();
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    auto request = pin_request(arguments);
    if (!request) return pass_on(request);
    const std::string format = arguments.text("format").value_or("sh");
    request->only_prints = true;
    request->for_container = format == "docker" || format == "podman";

    auto pinned = plan_pin(context, *request, pin::LeaseClient::Role::looks);
    if (!pinned) return pass_on(pinned);
    for (pin::PinPlan::Device& gpu : pinned->plan.gpus) gpu.leased = false;

    const visibility::Changes& variables = pinned->plan.variables;
    const Result<std::string> output = request->for_container ? flags_output(context, format, *request, *pinned)
                                       : context.json         ? pin::plan_json(pinned->plan, {})
                                       : format == "fish"     ? pin::fish_text(variables)
                                                              : pin::sh_text(variables);
    if (!output) return pass_on(output);
    os::print(*output);
    return 0;
}

extern const Command definition{
    {.name = "env",
     .summary = "print the variables or container flags that pin GPUs",
     .description = "Prints the pin that `gpuward run` would make, for a shell or as flags for docker or podman. "
                    "It leases nothing.",
     .options = options,
     .examples = examples},
    run};

} // namespace gpuward::cli::env_cli

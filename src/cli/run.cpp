#include "actions/pin/start.hpp"
#include "cli/pinning.hpp"
#include "os/files.hpp"

namespace gpuward::cli::run_cli {

constexpr args::Option options[] = {
    pinned_gpus_option,
    idle_count_option,
    {min_free_option.name, 0, min_free_option.value,
     "accept a GPU in use that has this much free, such as 20G, and hold that much"},
    {"wait", 'w', "[DURATION]", "queue for the GPUs, in order of arrival; give up after DURATION"},
    share_option,
    {"per-rank", 0, "[alone|first]", "give each local rank its own GPU: alone, or first with its peers visible"},
    pin_style_option,
    {"bind", 0, "", "also bind to the CPUs and memory near the GPUs"},
    {"isolate", 0, "", "also hide the other render nodes, in a private mount namespace"},
    {"dry-run", 0, "", "print the plan, and start nothing"},
};

constexpr args::Example examples[] = {
    {"gpuward run -n 2 --wait -- python train.py", "on two idle GPUs, as soon as there are two"},
    {"gpuward run --gpus 3,1 -- python train.py", "on GPUs 3 and 1 of `gpuward status`, as devices 0 and 1"},
    {"gpuward run --min-free 20G --share --wait -- python eval.py", "on the emptiest GPU, beside other such runs"},
    {"mpirun -np 8 gpuward run --per-rank --bind -- ./solver", "each rank on its own GPU and the CPUs near it"},
};

Result<pin::PinRequest> read_request(const args::Arguments& arguments) {
    auto request = pin_request(arguments);
    if (!request) return request;
    request->bind = arguments.has("bind");
    request->isolate = arguments.has("isolate");
    if (const auto form = arguments.text("per-rank")) {
        request->per_rank = form == "first" ? pin::PerRank::first : pin::PerRank::alone;
        if (request->count) {
            return fail_usage(
                "-n picks GPUs for a whole job, so it goes before the launcher: "
                "gpuward run -n {0} -- mpirun -np {0} gpuward run --per-rank -- COMMAND",
                *request->count);
        }
    }
    return request;
}

Result<int> show_plan(const Context& context, const pin::PinRequest& request, std::span<const std::string> command) {
    const auto pinned = plan_pin(context, request, pin::LeaseClient::Role::looks);
    if (!pinned) return pass_on(pinned);
    os::print(context.json ? pin::plan_json(pinned->plan, command) : pin::plan_text(pinned->plan, command));
    return 0;
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    auto request = read_request(arguments);
    if (!request) return pass_on(request);
    const std::vector<std::string>& command = arguments.operands;
    if (arguments.has("dry-run")) return show_plan(context, *request, command);
    if (command.empty()) return fail_usage("run needs a command, as in `gpuward run -n 1 -- python train.py`");

    if (const auto code = request->wait ? pin::reject_unusable_command(command.front()) : std::nullopt) return *code;
    if (!context.on_machine() && (request->bind || request->isolate)) {
        os::tell("these are not this machine's GPUs, so nothing is bound or hidden");
        request->bind = request->isolate = false;
    }
    const auto pinned = plan_pin(context, *request, pin::LeaseClient::Role::command);
    if (!pinned) return pass_on(pinned);
    return pin::become_command(pinned->plan, command);
}

extern const Command definition{
    {.name = "run",
     .summary = "start a command on the right GPUs, and lease them",
     .operand_usage = "-- COMMAND [ARGUMENT...]",
     .operands = args::Operands::command_line,
     .description = "Pins the command to GPUs within the caller's own set (all of it, unless told), and leases them "
                    "until it and all that it started have ended, so that no other `gpuward run` picks them. Signals, "
                    "the terminal and the exit "
                    "status are the command's own. Exits 125 on a refusal, and 126 or 127 where the command cannot "
                    "be run.",
     .options = options,
     .examples = examples},
    run,
    pin::refusal_exit,
    pin::refusal_exit};

} // namespace gpuward::cli::run_cli

#include <pwd.h>

#include "actions/reap/numbering.hpp"
#include "actions/reap/outcome.hpp"
#include "actions/reap/reaper.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/settings.hpp"
#include "os/files.hpp"

namespace gpuward::cli::reap_cli {

constexpr args::Option options[] = {
    gpus_option,
    {"job", 0, "ID", "end this Slurm job's processes"},
    {"user", 0, "NAME", "end this user's processes, except in pods"},
    {"all-processes", 0, "", "end everyone's"},
    {"dry-run", 'n', "", "say what would be done"},
    {"wait", 0, "SECONDS", "time to end by themselves (default 2)"},
    {"term-wait", 0, "SECONDS", "time between SIGTERM and SIGKILL (default 5)"},
    {"kill-wait", 0, "SECONDS", "time after SIGKILL until one counts as stuck (default 5)"},
    {"memory-wait", 0, "SECONDS", "time for the memory to come back (default 10)"},
    {"expect-gpus", 0, "N", "with fewer GPUs than this, refuse to go by index"},
};

constexpr KeyOption key_options[] = {
    {"wait", "reap.wait"},
    {"term-wait", "reap.term_wait"},
    {"kill-wait", "reap.kill_wait"},
    {"memory-wait", "reap.memory_wait"},
    {"expect-gpus", "checks.gpu-count.expect_gpus"},
};

constexpr args::Example examples[] = {
    {"gpuward reap --gpus 0-3 --job 41000", "clear what a job left behind"},
    {"gpuward reap --gpus all --user alice --dry-run", "see what would be ended"},
    {"gpuward reap --gpus 0000:a3:00.0 --all-processes", "empty one device before a reset"},
};

Result<> check_usage(const args::Arguments& arguments) {
    if (!arguments.has("gpus")) return fail_usage("say which GPUs to clear, with --gpus");
    if (arguments.all("job").size() + arguments.all("user").size() + (arguments.has("all-processes") ? 1 : 0) != 1) {
        return fail_usage("say whose processes to end, with one of --job, --user and --all-processes");
    }
    const std::string job(trim(arguments.text("job").value_or("1")));
    if (job.empty()) return fail_usage("--job was given nothing");
    // No cgroup has a step's or an array task's notation, so it would match nothing and look like success.
    const bool is_sluid = job.starts_with('s') && job.size() == 14;
    if (!parse_unsigned(job) && !is_sluid) {
        return fail_usage("--job takes one job's number, as SLURM_JOB_ID has it, or its SLUID; not '{}'", job);
    }
    return {};
}

Result<std::uint32_t> uid_of(const Context& context, const std::string& user, const Snapshot& snapshot) {
    if (const auto number = parse_unsigned(user); number && *number <= UINT32_MAX)
        return static_cast<std::uint32_t>(*number);
    if (const passwd* entry = context.on_machine() ? ::getpwnam(user.c_str()) : nullptr) return entry->pw_uid;
    for (const Process& process : snapshot.processes) {
        if (process.uid && process.user && *process.user == user) return *process.uid;
    }
    return fail_usage("there is no user '{}' here; give a name or a number", user);
}

Result<reap::Aim> aim_of(const Context& context, const args::Arguments& arguments, const Snapshot& snapshot) {
    const auto gpus = select(arguments, snapshot);
    if (!gpus) return pass_on(gpus);
    reap::Aim aim{.job = std::string(trim(arguments.text("job").value_or(""))),
                  .everyone = arguments.has("all-processes")};
    for (const int index : *gpus) aim.gpu_ids.push_back(snapshot.gpus[index].id());
    if (const auto user = arguments.text("user")) {
        const auto uid = uid_of(context, *user, snapshot);
        if (!uid) return pass_on(uid);
        aim.uid = *uid;
    }
    return aim;
}

Result<int> run(Context& context, const args::Arguments& arguments) {
    if (const auto usage = check_usage(arguments); !usage) return pass_on(usage);
    const auto settings = settings_in_force(context, arguments, key_options);
    if (!settings) return pass_on(settings);
    sources::Collector collector(context.origin);
    const Needs needs = reap::numbering_needs | selection_needs(arguments) |
                        (arguments.has("user") ? compute_process_needs : Needs::nothing);
    const auto snapshot =
        collector.collect({.needs = needs, .timeout = settings->read_timeout, .gres_file = settings->slurm.gres_conf});
    if (!snapshot) return pass_on(snapshot);
    if (!snapshot->gpus.empty() && reap::goes_by_index(join(arguments.all("gpus"), ","))) {
        const auto whole = reap::confirm_numbering(*snapshot, *settings);
        if (!whole) return pass_on(whole);
    }
    auto aim = aim_of(context, arguments, *snapshot);
    if (!aim) return pass_on(aim);
    aim->trusts_containers = settings->trust_containers;
    const auto outcome = reap::reap(collector, context.origin.root, *aim, *settings, arguments.has("dry-run"));
    if (!outcome) return pass_on(outcome);
    os::print(context.json ? reap::reap_json(*outcome) : reap::reap_text(*outcome));
    if (arguments.has("dry-run")) return 0;
    if (outcome->dry_run) os::tell("nothing is signalled under --root or demo, so this was a dry run");
    return outcome->clean() ? 0 : 1;
}

extern const Command definition{
    {.name = "reap",
     .summary = "end the processes that were left on GPUs",
     .description =
         "Waits, sends SIGTERM, then SIGKILL, and confirms that the memory came back. It also finds a forked "
         "child that keeps a dead parent's memory. It never signals a process unless it is sure who that is "
         "and that it holds the GPU, nor one in reap.spare. Exits with 1 unless all that was meant is gone.",
     .options = options,
     .examples = examples},
    run};

} // namespace gpuward::cli::reap_cli

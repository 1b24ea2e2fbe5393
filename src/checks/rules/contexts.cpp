#include <algorithm>
#include <iterator>

#include "base/text.hpp"
#include "checks/occupants.hpp"
#include "model/attribution.hpp"

namespace gpuward::checks {
namespace {

constexpr std::size_t most_strays_named = 16;

constexpr std::string_view stray_action =
    "Have each process choose its GPU before its first GPU call, or start it with gpuward run.";

/// Whether a context is stray depends on what its process holds on every GPU.
bool has_unreadable_memory(const Process* process) {
    const auto bytes = process->memory_bytes();
    return !bytes && (process->gpus.size() > 1 || !bytes.missing_as(Missing::unsupported));
}

void judge_strays(Subject& subject, Occupants occupants) {
    std::ranges::copy_if(occupants.counted, std::back_inserter(occupants.unreadable), has_unreadable_memory);
    std::vector<std::string> names;
    std::size_t count = 0;
    std::uint64_t wasted = 0;
    for (const Process* process : occupants.counted) {
        const GpuUse& use = *process->use_of(subject.gpu.index);
        if (!use.stray) continue;
        wasted += use.memory_bytes.value_or(0);
        if (++count > most_strays_named) continue;
        names.push_back(fmt::format("PID {} (works on GPU {})", process->pid.value_or(process->local_pid.value_or(0)),
                                    main_gpu(*process).value_or(0)));
    }
    if (count > 0) {
        subject.add(
            Verdict::warn, {"stray", count, 0},
            fmt::format("{} MiB wasted by {}: {}", wasted / MiB, counted(count, "stray context"), join(names, ", ")),
            std::string(stray_action));
    } else if (sees_all_processes(subject, occupants, "stray")) {
        subject.add(Verdict::pass, {"stray", 0, 0}, "no stray context");
    }
}

void judge_contexts(Subject& subject) {
    const Occupants occupants = occupants_of(subject);
    judge_strays(subject, occupants);
    const auto most = subject.limits.contexts.max_procs_per_gpu;
    if (!most) return;
    const std::size_t count = occupants.counted.size();
    const bool too_many = std::cmp_greater(count, *most);
    if (!too_many && !sees_all_processes(subject, occupants, "count")) return;
    subject.add(too_many ? Verdict::fail : Verdict::pass, {"count", count, *most},
                fmt::format("{} (limit {}){}", counted(count, "process"), *most,
                            too_many ? ": " + describe_processes(occupants.counted) : ""),
                std::string(stray_action));
}

} // namespace

extern const Check contexts_check{
    "contexts",
    "no process has a stray context on another's GPU",
    "Warns about a process that holds a little memory on a GPU where another process does its work, while it works "
    "elsewhere: the mark of a rank that touched GPU 0 before choosing its own. That is a hint. With "
    "--max-procs-per-gpu it also fails when a GPU has more processes than that, which is exact.",
    CheckSet::by_name,
    compute_process_needs,
    switched_on<&config::CheckSettings::contexts>,
    [](Inspection& inspection) { inspection.each_gpu(judge_contexts); },
};

} // namespace gpuward::checks

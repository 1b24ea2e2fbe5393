#include "base/text.hpp"
#include "checks/occupants.hpp"

namespace gpuward::checks {
namespace {

void judge_processes(Subject& subject) {
    const Occupants occupants = occupants_of(subject);
    const std::size_t count = occupants.counted.size();
    if (count > 0) {
        subject.add(
            Verdict::fail, {"processes", count, 0},
            fmt::format("{}: {}", counted(count, "process"), describe_processes(occupants.counted)),
            fmt::format(
                "If these are leftovers, end them: gpuward reap --gpus {} with --job, --user or --all-processes",
                subject.gpu.id()));
    } else if (sees_all_processes(subject, occupants, "processes")) {
        subject.add(Verdict::pass, {"processes", 0, 0},
                    occupants.ignored.empty() ? "no process" : "only " + describe_processes(occupants.ignored));
    }
}

} // namespace

extern const Check processes_check{
    "processes",
    "no process is on the GPU",
    "Fails when a process has memory or a queue on the GPU, or when a dead one's memory is still held. A process that "
    "has only opened the driver, as monitoring agents do, is not on any GPU. Display servers and the other names in "
    "ignore may stay, outside a job and with little memory. Each partition is judged apart.",
    CheckSet::idle,
    usual_process_needs | Needs::memory,
    switched_on<&config::CheckSettings::processes>,
    [](Inspection& inspection) { inspection.each_gpu(judge_processes); },
};

} // namespace gpuward::checks

#include "sources/smi/smi_source.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "sources/processes/proc_view.hpp"
#include "sources/smi/ask_program.hpp"

namespace gpuward::sources {
namespace smi {
namespace {

std::vector<InstalledProgram> find_installed(Round& round, SourceChoice choice) {
    std::vector<InstalledProgram> found;
    const std::string own_rocm = fmt::format("{}/bin", own_variable("ROCM_PATH").value_or("/opt/rocm"));
    for (const VendorProgram& program : programs()) {
        if (choice != SourceChoice::automatic && choice != program.choice) continue;
        std::vector<std::string_view> folders(program.folders.begin(), program.folders.end());
        if (program.source != GpuSource::nvidia_smi && own_rocm != folders.front())
            folders.insert(folders.begin(), own_rocm);
        if (auto path = os::find_program(program.name, folders)) {
            found.push_back({&program, std::move(*path)});
        } else if (choice == program.choice) {
            round.report_failure(
                fmt::format("{} is not on PATH or in {}{}", program.name, join(folders, ", "),
                            ::geteuid() == 0 ? " (root runs none that another user could change)" : ""));
        }
    }
    return found;
}

bool any_is_stuck(Round& round, Runner& runner, const std::vector<InstalledProgram>& found) {
    for (const InstalledProgram& installed : found) {
        const auto pid = runner.stuck_run(installed.path);
        if (!pid) continue;
        round.report_failure(fmt::format("an earlier {} (PID {}) is still stuck, so no other is started until it ends",
                                         installed.program->name, *pid));
        return true;
    }
    return false;
}

/// It is early enough to end a program that hangs, and still report what the others said.
Deadline programs_deadline(const Round& round) {
    const Seconds margin = std::min(Seconds(0.25), round.request().timeout / 4);
    return round.deadline() - std::chrono::duration_cast<Clock::duration>(margin);
}

std::vector<ReportedUse> reported_uses(const VendorReport& report) {
    std::vector<ReportedUse> uses;
    for (const auto& [pid, process] : report.processes) {
        if (process.uses.empty())
            uses.push_back({.pid = pid, .name = process.name, .total_bytes = process.total_bytes});
        for (const auto& [number, use] : process.uses) {
            uses.push_back({pid, report.gpus.at(number).id(), use, process.name, process.total_bytes});
        }
    }
    return uses;
}

/// amd-smi finds a GPU's processes in their descriptors, and silently leaves out those that it may not read.
void mark_amd_smis_list_incomplete(const Round& round, ProgramAnswers& answer) {
    if (answer.processes_unknown || (::geteuid() == 0 && look_at_proc(round.root()).shows_host_pids)) return;
    answer.processes_unknown = Missing::denied;
    answer.report.notes.emplace_back("it may leave out processes, except for root in the host's PID namespace");
}

void publish(Round& round, const VendorProgram& program, ProgramAnswers answer, ProcessReader& processes) {
    const std::string_view name = program.name;
    const bool wants_processes = round.wants(all_process_needs);
    if (wants_processes && program.source == GpuSource::amd_smi) mark_amd_smis_list_incomplete(round, answer);
    VendorReport& report = answer.report;
    for (const std::string& error : report.errors) round.report_error(fmt::format("{}: {}", name, error));
    for (const std::string& note : report.notes) round.note(fmt::format("{}: {}", name, note));
    const bool knows_processes = !answer.processes_unknown && report.memory_split_known;
    // A GPU that asks for a reset still has its processes listed.
    const bool reaches_all = std::ranges::all_of(
        report.unread_gpus, [](const UnreadGpu& each) { return each.reason == Missing::resetting; });
    round.update([&](Snapshot& snapshot) {
        snapshot.gpus_complete &= report.gpus_complete;
        snapshot.processes_complete &= (knows_processes && reaches_all) || !wants_processes;
    });
    const bool is_nvidias = program.source == GpuSource::nvidia_smi && !report.gpus.empty();
    const ReportedPids pids =
        is_nvidias ? pids_of_nvidia_driver(report.gpus.begin()->second.driver_version) : ReportedPids::of_the_host;
    if (wants_processes) processes.add_reported(round, reported_uses(report), pids);

    std::vector<Gpu> gpus;
    gpus.reserve(report.gpus.size());
    for (auto& [number, gpu] : report.gpus) {
        // Where the processes could not be listed, it is not known how much memory they leave unattributed.
        if (wants_processes && !knows_processes) {
            gpu.memory_unattributed_bytes = answer.processes_unknown.value_or(Missing::invalid);
        }
        gpus.push_back(std::move(gpu));
    }
    round.add_gpus(std::move(gpus));
}

void ask_programs(Round& round, SourceChoice choice, Runner& runner, ProcessReader& processes) {
    const std::vector<InstalledProgram> found = find_installed(round, choice);
    if (any_is_stuck(round, runner, found)) return;
    std::vector<std::string> failures;
    bool has_gpus = false;
    bool timed_out = false;
    for (const InstalledProgram& installed : found) {
        const VendorProgram& program = *installed.program;
        // The other programs all report the same GPUs, so one answer from them is enough.
        const bool is_nvidias = program.source == GpuSource::nvidia_smi;
        if (timed_out && is_nvidias) failures.push_back(fmt::format("{}: no time was left to ask it", program.name));
        if (timed_out || (has_gpus && !is_nvidias)) continue;
        ProgramAnswers answer = ask_program(installed, runner, round.request(), programs_deadline(round));
        timed_out = answer.timed_out;
        const std::string& fault = answer.report.fault;
        if (!fault.empty()) round.report_fault(fmt::format("{}: {}", program.name, fault));
        if (answer.report.gpus.empty()) {
            if (fault.empty())
                failures.push_back(fmt::format("{}: {}", program.name, join(answer.report.errors, "; ")));
            continue;
        }
        has_gpus = true;
        if (choice == SourceChoice::automatic) {
            round.note(
                fmt::format("the kernel's files and NVML show no GPU, so these readings are from {}", installed.path));
        }
        publish(round, program, std::move(answer), processes);
    }
    // A program that is installed for GPUs the node does not have is no fault.
    for (std::string& failure : failures) {
        if (has_gpus && !timed_out) {
            round.note(std::move(failure));
        } else {
            round.report_failure(std::move(failure));
        }
    }
}

} // namespace
} // namespace smi

void SmiSource::read(Round& round, SourceChoice choice, std::shared_ptr<ProcessReader> processes) const {
    round.run(
        "the vendors' programs",
        [choice, runner = runner_, processes = std::move(processes)](Round& running) {
            smi::ask_programs(running, choice, *runner, *processes);
        },
        [timeout = round.request().timeout](Snapshot& snapshot) {
            snapshot.gpus_complete = snapshot.processes_complete = false;
            snapshot.errors.push_back(fmt::format("the vendor's program did not answer within {} s", timeout.count()));
        });
}

} // namespace gpuward::sources

#include "sources/processes/slurm_job.hpp"

#include "base/text.hpp"
#include "kernel/cgroup.hpp"
#include "kernel/proc_stat.hpp"
#include "sources/environment_reader.hpp"

namespace gpuward::sources {
namespace {

constexpr int most_ancestors = 64;

/// Empty unless the text is a job's or a step's number.
std::string slurm_number(std::string_view text) {
    const auto number = parse_unsigned(text);
    return number && *number < 0xfffffff0 ? std::to_string(*number) : std::string();
}

std::string_view variable_in(std::string_view entries, std::string_view name_and_equals) {
    while (!entries.empty()) {
        const auto entry = take_until(entries, '\0');
        if (entry.starts_with(name_and_equals)) return entry.substr(name_and_equals.size());
    }
    return {};
}

/// "slurmstepd: [3385.0]". Anyone can take that title, but only root's counts, and only inside the job.
std::string job_in_daemon_title(const os::Folder& proc, int pid, const Ownership& owner) {
    const auto daemon = proc.open(std::to_string(pid));
    if (!daemon) return {};
    const auto status = kernel::parse_proc_status(daemon->read("status").value_or(""));
    const auto cgroup =
        kernel::parse_cgroup_inside_containers(daemon->read("cgroup", os::ReadMode::to_end).value_or(""));
    if (!status || status->uid != 0 || !cgroup || cgroup->slurm_sluid != owner.slurm_sluid) return {};
    // The root of a container within the job is not Slurm.
    if (cgroup->container_within_job) return {};
    const std::string title = daemon->read("cmdline", os::ReadMode::head).value_or("");
    std::string_view rest = title;
    if (take_until(rest, '[') != "slurmstepd: ") return {};
    return slurm_number(take_until(rest, '.'));
}

std::string job_of_step_daemon(const os::Folder& proc, const Process& process) {
    int pid = process.parent_pid.value_or(0);
    for (int depth = 0; depth < most_ancestors && pid > 1; ++depth) {
        const auto stat = kernel::parse_proc_stat(proc.read(fmt::format("{}/stat", pid)).value_or(""));
        if (!stat) break;
        if (stat->name == "slurmstepd") return job_in_daemon_title(proc, pid, process.shown_owner());
        pid = stat->parent_pid;
    }
    return {};
}

} // namespace

bool lacks_slurm_job(const Ownership& owner) {
    return owner.slurm_job.empty() || owner.slurm_step.empty();
}

void fill_in_slurm_job(const os::Folder& proc, int pid, Process& process) {
    Ownership& owner = process.owner;
    if (owner.slurm_job.empty() && !owner.slurm_sluid.empty()) owner.slurm_job = job_of_step_daemon(proc, process);
    if (auto& inner = process.inner_work; inner && inner->slurm_job.empty() && !inner->slurm_sluid.empty())
        inner->slurm_job = job_of_step_daemon(proc, process);
    if (!lacks_slurm_job(owner)) return;

    const std::string entries = read_environment_file(proc, fmt::format("{}/environ", pid)).value_or("");
    const std::string claimed = slurm_number(variable_in(entries, "SLURM_JOB_ID="));
    if (claimed.empty()) return;
    if (owner.slurm_job.empty()) {
        owner.slurm_job = claimed;
        owner.job_from_environment = true;
    }
    if (owner.slurm_step.empty() && owner.slurm_job == claimed) {
        owner.slurm_step = slurm_number(variable_in(entries, "SLURM_STEP_ID="));
    }
}

} // namespace gpuward::sources

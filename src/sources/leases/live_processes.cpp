#include "sources/leases/live_processes.hpp"

#include <cerrno>

#include "base/result.hpp"
#include "sources/processes/identity.hpp"

namespace gpuward::sources {

LiveProcesses::LiveProcesses() {
    // Through `self`, so that it is the procfs that has us in it, whatever else is mounted on /proc.
    const auto proc = os::Folder::machine().open("proc/self/..");
    if (proc && proc->read_link("self") == std::to_string(::getpid())) proc_ = *proc;
}

std::optional<kernel::ProcStat> LiveProcesses::stat(int pid) const {
    if (!proc_) return std::nullopt;
    return kernel::parse_proc_stat(proc_->read(fmt::format("{}/stat", pid)).value_or(""));
}

std::optional<kernel::ProcStatus> LiveProcesses::status(int pid) const {
    if (!proc_) return std::nullopt;
    return kernel::parse_proc_status(proc_->read(fmt::format("{}/status", pid), os::ReadMode::to_end).value_or(""));
}

Ownership LiveProcesses::owner(int pid) const {
    if (!proc_) return {.unknown = Missing::denied};
    const ProcView view{.folder = *proc_};
    Identity identity = read_identity(view, pid, Missing::unsupported, Needs::process_identity, nullptr);
    if (identity.alive == false) return {.unknown = Missing::gone};
    if (identity.owner.slurm_sluid.empty()) return identity.owner;
    // Only the step's daemon knows the number of a job whose cgroup has its SLUID.
    Identity numbered = identity;
    read_details(view, pid, numbered);
    return numbered.owner.job_from_environment ? identity.owner : numbered.owner;
}

bool LiveProcesses::has_ended(int pid) const {
    if (const auto facts = stat(pid)) return facts->has_ended();
    return ::getpgid(pid) < 0 && errno == ESRCH; // hidepid hides living processes too
}

bool LiveProcesses::is_stopped(int pid) const {
    const auto facts = stat(pid);
    return facts && facts->state == 'T';
}

std::vector<int> LiveProcesses::lineage(int pid) const {
    constexpr std::size_t most_generations = 1024;
    std::vector<int> pids;
    while (pid > 0 && pids.size() < most_generations) {
        pids.push_back(pid);
        pid = pid == ::getpid() ? ::getppid() : stat(pid).value_or(kernel::ProcStat()).parent_pid;
    }
    return pids;
}

} // namespace gpuward::sources

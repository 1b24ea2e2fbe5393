#include "sources/leases/live_processes.hpp"

#include <sys/resource.h>

#include <cerrno>

#include "base/result.hpp"
#include "base/text.hpp"
#include "sources/processes/holdings.hpp"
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
    return facts && (facts->state == 'T' || facts->state == 't');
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

std::optional<std::uint64_t> LiveProcesses::tag(int pid) const {
    constexpr std::string_view label = "Max file locks";
    const std::string limits = proc_ ? proc_->read(fmt::format("{}/limits", pid)).value_or("") : "";
    const std::size_t start = limits.find(label);
    if (start == std::string::npos) return std::nullopt;
    std::string_view rest = std::string_view(limits).substr(start + label.size());
    return parse_unsigned(take_word(rest));
}

std::vector<int> LiveProcesses::tagged(std::uint64_t tag) const {
    std::vector<int> pids;
    if (!proc_) return pids;
    for (const std::string& name : proc_->list().value_or(std::vector<std::string>())) {
        const auto pid = kernel::parse_pid(name);
        rlimit limit{};
        // This call takes a tenth of the time of the file, which counts over all of /proc.
        if (pid && ::prlimit(*pid, RLIMIT_LOCKS, nullptr, &limit) == 0 && limit.rlim_cur == tag && !has_ended(*pid))
            pids.push_back(*pid);
    }
    return pids;
}

os::Io<os::Folder> LiveProcesses::folder(int pid) const {
    if (!proc_) return tl::unexpected(ENOENT);
    return proc_->open_for_listing(std::to_string(pid));
}

bool LiveProcesses::has_gpu_open(int pid) const {
    const auto holdings =
        folder(pid).and_then([](const os::Folder& process) { return read_holdings(os::Folder::machine(), process); });
    return holdings && !holdings->nodes.empty();
}

std::uint64_t set_own_tag(std::uint64_t tag) {
    rlimit limit{};
    ::getrlimit(RLIMIT_LOCKS, &limit);
    const std::uint64_t before = std::exchange(limit.rlim_cur, tag);
    ::setrlimit(RLIMIT_LOCKS, &limit); // under a lower hard limit, a lease is left with its command's descendants
    return before;
}

std::uint64_t own_tag() {
    rlimit limit{};
    ::getrlimit(RLIMIT_LOCKS, &limit);
    return limit.rlim_cur;
}

} // namespace gpuward::sources

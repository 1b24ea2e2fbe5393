#include "actions/pin/live_processes.hpp"

#include <cerrno>

#include "os/worker.hpp"
#include "sources/processes/names.hpp"

namespace gpuward::pin {
namespace {

/// A directory server can hang, so a worker asks it.
std::string ask_name_service(std::uint32_t uid) {
    auto worker = os::Worker::start([uid](std::string_view) {
        sources::UserNames names;
        names.look_up(os::Folder::machine(), uid);
        return names.known(uid).value_or("");
    });
    return worker ? worker->ask("", deadline_after(Seconds(1))).value_or("") : "";
}

} // namespace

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

std::string LiveProcesses::user_name(std::uint32_t uid) const {
    std::string& name = user_names_[uid];
    if (name.empty()) name = sources::listed_user_name(os::Folder::machine(), uid).value_or("");
    if (name.empty()) name = ask_name_service(uid);
    if (name.empty()) name = std::to_string(uid);
    return name;
}

} // namespace gpuward::pin

#include "sources/processes/identity.hpp"

#include <algorithm>
#include <cerrno>
#include <set>

#include "base/text.hpp"
#include "kernel/cgroup.hpp"
#include "kernel/command_line.hpp"
#include "kernel/proc_stat.hpp"
#include "model/process_rank.hpp"
#include "model/workload.hpp"
#include "sources/environment_reader.hpp"
#include "sources/processes/slurm_job.hpp"

namespace gpuward::sources {
namespace {

/// Reads one file of a process that was there a moment ago, and parses it.
template <class Parse, class Parsed = typename std::invoke_result_t<Parse, std::string_view>::value_type>
Reading<Parsed> read_parsed(const os::Folder& process, std::string_view name, Parse parse,
                            os::ReadMode mode = os::ReadMode::attribute) {
    const auto text = process.read(name, mode);
    if (!text) return os::missing_for(text.error());
    return Reading<Parsed>::from(parse(*text));
}

Identity ended_process() {
    Identity identity = Identity::unknown(Missing::gone);
    identity.alive = false;
    return identity;
}

Identity absent_process(const ProcView& view) {
    return view.hides_processes() ? Identity::unknown(Missing::denied) : ended_process();
}

void take_stat(Identity& identity, const kernel::ProcStat& stat, const Reading<double>& uptime_s) {
    static const auto page_bytes = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
    const double started_s = static_cast<double>(stat.start_ticks) / kernel::ticks_per_second;
    identity.alive = !stat.has_ended();
    identity.name = stat.name;
    identity.state = stat.state;
    identity.parent_pid = stat.parent_pid;
    identity.start_ticks = stat.start_ticks;
    identity.age_s = uptime_s.map([&](double now) { return std::max(0.0, now - started_s); });
    identity.cpu_time_s = static_cast<double>(stat.cpu_ticks) / kernel::ticks_per_second;
    identity.resident_bytes =
        stat.resident_pages < (1ULL << 47U) ? Reading(stat.resident_pages * page_bytes) : Missing::invalid;
}

void take_status(Identity& identity, const kernel::ProcStatus& status) {
    identity.uid = status.uid;
    if (!identity.name && !status.name.empty()) identity.name = status.name;
    if (status.resident_bytes) identity.resident_bytes = *status.resident_bytes;
    if (status.namespace_pids.size() > 1) identity.container_pid = status.namespace_pids.back();
}

void take_cgroup(Identity& identity, const kernel::CgroupOwner& cgroup) {
    identity.owner = ownership_of(cgroup);
    identity.container_user = cgroup.login_uid.value_or(identity.uid.value_or(0));
}

/// A job or pod inside a container counts as any other where we run in that container too, and else is only shown.
void look_inside_containers(Identity& identity, const os::Folder& proc, std::string_view text) {
    const auto inner = kernel::parse_cgroup_inside_containers(text);
    const auto adds_nothing = [&] {
        const Ownership& owner = identity.owner;
        return inner->slurm_job == owner.slurm_job && inner->slurm_sluid == owner.slurm_sluid &&
               inner->pod_uid == owner.pod_uid;
    };
    if (!inner || adds_nothing()) return;
    std::set<std::string, std::less<>> ours;
    kernel::parse_cgroup(proc.read("self/cgroup", os::ReadMode::to_end).value_or(""), [&](std::string_view name) {
        ours.emplace(name);
        return true;
    });
    if (const auto sure = kernel::parse_cgroup(text, [&](std::string_view name) { return ours.contains(name); }))
        take_cgroup(identity, *sure);
    if (adds_nothing()) return;
    identity.inner_work =
        InnerWork{inner->slurm_job, inner->slurm_step, inner->slurm_sluid, inner->pod_uid, inner->container_id};
}

std::optional<int> pid_in_our_namespace(const ProcView& view, const os::Folder& process, int pid,
                                        const Identity& identity) {
    if (view.shows_our_pids) return pid;
    const bool is_beside_us = identity.container_pid && process.read_link("ns/pid") == view.our_namespace;
    return is_beside_us ? identity.container_pid : std::nullopt;
}

bool still_describes(const Identity& earlier, const kernel::ProcStat& stat, Needs needs) {
    const bool was_read_whole = earlier.uid && !earlier.owner.unknown;
    return was_read_whole && earlier.start_ticks == Reading(stat.start_ticks) && earlier.name == Reading(stat.name) &&
           without(needs & process_detail_needs, earlier.needs) == Needs::nothing;
}

Reading<std::string> read_command(const os::Folder& process) {
    auto text = process.read("cmdline", os::ReadMode::head);
    if (!text) return os::missing_for(text.error());
    std::ranges::replace(*text, '\0', ' ');
    text->erase(text->find_last_not_of(' ') + 1);
    if (text->empty()) return Missing::gone; // the kernel has already freed its memory
    return std::move(*text);
}

Reading<std::optional<int>> read_rank(const os::Folder& proc, int pid, const Identity& identity) {
    if (identity.alive == false) return Missing::gone;
    const auto entries = read_environment_file(proc, fmt::format("{}/environ", pid));
    if (!entries) return os::missing_for(entries.error());
    const auto rank = rank_in(parse_environment(*entries));
    // A title can have taken the place of the variable, so its absence then says nothing.
    if (!rank.value_or(std::nullopt) && !entries->empty() && looks_overwritten(*entries)) return Missing::invalid;
    return rank;
}

} // namespace

Identity Identity::unknown(Missing reason) {
    Identity identity;
    identity.uid = reason;
    identity.parent_pid = reason;
    identity.rank = reason;
    identity.state = reason;
    identity.start_ticks = identity.resident_bytes = reason;
    identity.age_s = identity.cpu_time_s = reason;
    identity.name = identity.user = identity.command = identity.script = reason;
    identity.owner.unknown = reason;
    return identity;
}

Identity read_identity(const ProcView& view, int pid, const Reading<double>& uptime_s, Needs needs,
                       const Identity* earlier) {
    if (!view.folder) return Identity::unknown(os::missing_for(view.folder.error()));
    if (earlier != nullptr) {
        const auto stat = read_parsed(*view.folder, std::to_string(pid) + "/stat", kernel::parse_proc_stat);
        if (stat && still_describes(*earlier, *stat, needs)) {
            Identity identity = *earlier;
            take_stat(identity, *stat, uptime_s);
            identity.needs = without(identity.needs, without(process_detail_needs, needs));
            if (!wants_any(needs, Needs::process_commands)) identity.command = Missing::unsupported;
            if (!wants_any(needs, Needs::process_ranks)) identity.rank = Missing::unsupported;
            return identity;
        }
    }
    // The open folder stays that of one process, even if its PID is reused meanwhile.
    const auto process = view.folder->open(std::to_string(pid));
    if (!process) {
        if (process.error() != ENOENT && process.error() != ESRCH) {
            return Identity::unknown(os::missing_for(process.error()));
        }
        return absent_process(view);
    }

    const auto stat = read_parsed(*process, "stat", kernel::parse_proc_stat);
    const auto status = read_parsed(*process, "status", kernel::parse_proc_status);
    std::string cgroup_text;
    const auto parse_cgroup = [&](std::string_view text) { return kernel::parse_cgroup(cgroup_text = text); };
    const auto cgroup = read_parsed(*process, "cgroup", parse_cgroup, os::ReadMode::to_end);

    // A driver's record outlives its process, and the number may have gone to a thread or to the kernel.
    if ((stat && stat->kernel_thread) || (status && status->thread_group.value_or(pid) != pid)) return ended_process();
    if ((!stat || !status || !cgroup) && !view.folder->exists(std::to_string(pid))) return absent_process(view);

    Identity identity = Identity::unknown(stat.reason());
    identity.alive = true;
    identity.uid = status.reason();
    identity.owner.unknown = cgroup.reason();
    identity.command = wants_any(needs, Needs::process_commands) ? Missing::timeout : Missing::unsupported;
    identity.rank = wants_any(needs, Needs::process_ranks) ? Missing::timeout : Missing::unsupported;
    if (stat) take_stat(identity, *stat, uptime_s);
    if (status) take_status(identity, *status);
    if (cgroup) {
        take_cgroup(identity, *cgroup);
        look_inside_containers(identity, *view.folder, cgroup_text);
    }
    identity.local_pid = pid_in_our_namespace(view, *process, pid, identity);
    identity.lacks_details = wants_any(needs, process_detail_needs) || lacks_slurm_job(identity.owner);
    identity.needs = needs;
    identity.read_at = Clock::now();
    return identity;
}

void keep_rank(Identity& identity, const Identity& earlier) {
    const bool is_the_same =
        identity.start_ticks && identity.start_ticks == earlier.start_ticks && identity.name == earlier.name;
    if (!identity.lacks_details || !wants_any(identity.needs, Needs::process_ranks) || !is_the_same || !earlier.rank)
        return;
    identity.rank = earlier.rank;
    identity.lacks_details = wants_any(identity.needs, Needs::process_commands) || lacks_slurm_job(identity.owner);
}

Reading<std::string> read_script(const ProcView& view, int pid) {
    const auto text = view.folder->read(fmt::format("{}/cmdline", pid), os::ReadMode::head);
    if (!text) return os::missing_for(text.error());
    return kernel::parse_script_name(*text);
}

void read_details(const ProcView& view, int pid, Identity& identity) {
    identity.lacks_details = false;
    if (wants_any(identity.needs, Needs::process_commands)) {
        const auto process = view.folder->open(std::to_string(pid));
        identity.command = process ? read_command(*process) : Missing::gone;
    }
    if (wants_any(identity.needs, Needs::process_ranks) && !identity.rank)
        identity.rank = read_rank(*view.folder, pid, identity);
    if (lacks_slurm_job(identity.owner)) fill_in_slurm_job(*view.folder, pid, identity);
}

} // namespace gpuward::sources

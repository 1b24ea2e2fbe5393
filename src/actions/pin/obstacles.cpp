#include "actions/pin/obstacles.hpp"

#include <algorithm>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "checks/occupants.hpp"

namespace gpuward::pin {
namespace {

std::string who_text(std::optional<int> pid, const Reading<std::string>& name, const Reading<std::string>& user) {
    if (!pid) return "a process in another PID namespace";
    std::vector<std::string> facts;
    if (name) facts.push_back(printable(*name));
    if (user) facts.push_back("user " + printable(*user));
    return fmt::format("PID {}", *pid) + (facts.empty() ? "" : " (" + join(facts, ", ") + ")");
}

std::string blocker_text(const Blocker& blocker, LeaseClient& leases) {
    const Lease lease = leases.describe(blocker);
    const std::string who = who_text(lease.pid, lease.name, lease.user);
    if (blocker.kind == Blocker::Kind::waiter) return fmt::format("promised to {}, which is ahead in the queue", who);
    if (blocker.kind == Blocker::Kind::claimant) return "being leased by " + who;
    return "leased by " + who + (lease.age_s ? " for " + format_duration(Seconds(*lease.age_s)) : "");
}

/// Compute processes first, and without the daemons that may stay on an idle GPU.
std::vector<const Process*> processes_on(int gpu, const Snapshot& snapshot, const config::ProcessSettings& daemons) {
    std::vector<const Process*> found;
    for (const Process& process : snapshot.processes) {
        if (process.use_of(gpu) && !checks::is_excused_by_name(process, daemons.ignore, daemons.ignore_up_to))
            found.push_back(&process);
    }
    std::ranges::stable_partition(found, [&](const Process* process) { return process->use_of(gpu)->compute; });
    return found;
}

std::string users_text(const std::vector<const Process*>& processes) {
    const Process& first = *processes.front();
    return "in use by " + who_text(first.local_pid ? first.local_pid : first.pid, first.name, first.user) +
           (processes.size() > 1 ? fmt::format(" and {} more", processes.size() - 1) : "");
}

} // namespace

void Obstacles::watch(const Snapshot& snapshot, Clock::time_point now) {
    latest_ = now;
    for (const Gpu& gpu : snapshot.gpus) {
        const auto busy = gpu.partition ? gpu.partition_busy_percent.or_else(gpu.busy_percent) : gpu.busy_percent;
        const bool is_empty =
            snapshot.compute_processes_complete && processes_on(gpu.index, snapshot, daemons_).empty();
        if (is_empty || (busy && *busy == 0)) {
            unused_since_.emplace(gpu.index, now);
        } else {
            unused_since_.erase(gpu.index);
        }
    }
}

std::string Obstacles::idleness_of(int gpu) const {
    const auto since = unused_since_.find(gpu);
    if (since == unused_since_.end()) return {};
    const Seconds unused = latest_ - since->second;
    return unused < Seconds(1) ? "; unused at present" : "; unused for at least " + format_duration(unused);
}

std::string Obstacles::describe(const Demand& demand, const Snapshot& snapshot, const Assessment& assessment,
                                LeaseClient& leases, bool heed_queue) const {
    Gpus candidates = demand.candidates;
    std::sort(candidates.begin(), candidates.end());
    std::vector<std::pair<std::string, Gpus>> groups;
    for (const int gpu : candidates) {
        const Blocker blocker = demand.share ? Blocker() : leases.blocker_of(snapshot.gpus[gpu].id(), heed_queue);
        const auto& objection = assessment.objections[gpu];
        const auto users = processes_on(gpu, snapshot, daemons_);
        std::string reason = objection.value_or("available");
        if (blocker.kind == Blocker::Kind::holder || (blocker && !objection)) {
            reason = blocker_text(blocker, leases) + (blocker.kind == Blocker::Kind::holder ? idleness_of(gpu) : "");
        } else if (objection && !users.empty()) {
            reason = (objection == in_use_objection ? "" : reason + "; ") + users_text(users) + idleness_of(gpu);
        }
        auto group = std::ranges::find_if(groups, [&](auto& each) { return each.first == reason; });
        if (group == groups.end()) group = groups.insert(group, {reason, {}});
        group->second.push_back(gpu);
    }
    for (const auto& [gpu, fault] : demand.broken) groups.push_back({fault, {gpu}});
    std::ranges::sort(groups, {}, [](const auto& group) { return group.second.front(); });
    std::string text;
    for (const auto& [reason, gpus] : groups) text += fmt::format("\n{}: {}", visibility::gpus_text(gpus), reason);
    return text;
}

} // namespace gpuward::pin

#include "actions/audit/roll_call.hpp"

#include <set>

namespace gpuward::audit {

RollCall::RollCall(Family family, RankReader ranks, const Snapshot& at_start)
    : family_(std::move(family)),
      ranks_(std::move(ranks)),
      newcomers_(at_start),
      pids_are_in_sight_(at_start.host_pids_visible || at_start.own_namespace_complete) {}

Method RollCall::method() const {
    if (!family_.is_in_sight()) return Method::new_processes;
    if (pids_are_in_sight_) return Method::process_tree;
    return matched_by_pasid_ && !saw_unmatchable_ ? Method::pasid : Method::new_processes;
}

std::vector<Attendee> RollCall::call(Snapshot& snapshot) {
    std::vector<Attendee> attendees;
    std::set<ProcessKey> present;
    for (Process& process : snapshot.processes) {
        present.insert(ProcessKey::of(process).pid_only());
        auto attendee = recognise(snapshot, process);
        if (attendee && !process.gpus.empty()) attendees.push_back(std::move(*attendee));
    }
    if (snapshot.errors.empty()) std::erase_if(seen_, [&](const auto& one) { return !present.contains(one.first); });
    newcomers_.update(snapshot);
    family_.forget_the_departed();
    return attendees;
}

std::optional<Attendee> RollCall::recognise(const Snapshot& snapshot, Process& process) {
    const auto in_proc = snapshot.host_pids_visible ? process.pid : process.local_pid;
    const ProcessKey key = ProcessKey::of(process);
    auto seen = seen_.find(key.pid_only());
    const bool is_identified = in_proc && process.start_ticks && process.alive != false;
    if (is_identified && (seen == seen_.end() || seen->second.member.key != key)) {
        // Where the command does not show in /proc, that a process is no relation of it proves nothing.
        const auto is_member = family_.includes(*in_proc, *process.start_ticks);
        if (is_member && (*is_member || family_.is_in_sight())) {
            Member member{key, process.pid, process.local_pid};
            if (*is_member) member.rank = ranks_.rank_of(*in_proc);
            seen = seen_.insert_or_assign(key.pid_only(), Seen{std::move(member), *is_member}).first;
            matched_by_pasid_ = matched_by_pasid_ || (!snapshot.host_pids_visible && process.pid);
        }
    }

    if (seen != seen_.end()) {
        if (!seen->second.is_member) return std::nullopt;
        Member& member = seen->second.member;
        member.name = process.name.or_else(member.name);
        member.has_ended = process.alive == false;
        return Attendee{member, &process, true};
    }
    if (!newcomers_.includes(process)) return std::nullopt;
    saw_unmatchable_ = saw_unmatchable_ || (process.pasid == 0 && !process.gpus.empty());
    return Attendee{{key.pid_only(), process.pid, process.local_pid, process.name}, &process, false};
}

} // namespace gpuward::audit

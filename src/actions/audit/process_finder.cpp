#include "actions/audit/process_finder.hpp"

#include <set>

#include "model/process_rank.hpp"

namespace gpuward::audit {

ProcessFinder::ProcessFinder(sources::Descendants descendants, os::Folder root, Seconds read_timeout,
                             const Snapshot& at_start)
    : descendants_(std::move(descendants)),
      root_(std::move(root)),
      read_timeout_(read_timeout),
      newcomers_(at_start),
      proc_has_driver_pids_(at_start.host_pids_visible || at_start.own_namespace_complete) {}

Method ProcessFinder::method() const {
    if (!descendants_.shows_in_proc()) return Method::new_processes;
    if (proc_has_driver_pids_) return Method::process_tree;
    return matched_by_pasid_ && !saw_unmatchable_ ? Method::pasid : Method::new_processes;
}

std::vector<FoundProcess> ProcessFinder::find(Snapshot& snapshot) {
    std::vector<FoundProcess> all_found;
    std::set<ProcessKey> present;
    for (Process& process : snapshot.processes) {
        present.insert(ProcessKey::of(process).pid_only());
        auto found = recognise(snapshot, process);
        if (found && !process.gpus.empty()) all_found.push_back(std::move(*found));
    }
    if (snapshot.errors.empty()) std::erase_if(known_, [&](const auto& one) { return !present.contains(one.first); });
    newcomers_.update(snapshot);
    descendants_.forget_ended_processes();
    return all_found;
}

std::optional<FoundProcess> ProcessFinder::recognise(const Snapshot& snapshot, Process& process) {
    const auto in_proc = snapshot.host_pids_visible ? process.pid : process.local_pid;
    const ProcessKey key = ProcessKey::of(process);
    auto known = known_.find(key.pid_only());
    const bool is_identified = in_proc && process.start_ticks && process.alive != false;
    if (is_identified && (known == known_.end() || known->second.audited.key != key)) {
        // Where the command does not show in /proc, a process can be its own without seeming to descend from it.
        const auto is_audited = descendants_.includes(*in_proc, *process.start_ticks);
        if (is_audited && (*is_audited || descendants_.shows_in_proc())) {
            AuditedProcess audited{key, process.pid, process.local_pid};
            if (*is_audited) {
                if (!environments_) environments_.emplace(root_, read_timeout_);
                audited.rank = rank_in(environments_->of(*in_proc)).value_or(std::nullopt);
            }
            known = known_.insert_or_assign(key.pid_only(), KnownProcess{std::move(audited), *is_audited}).first;
            matched_by_pasid_ = matched_by_pasid_ || (!snapshot.host_pids_visible && process.pid);
        }
    }

    if (known != known_.end()) {
        if (!known->second.is_audited) return std::nullopt;
        AuditedProcess& audited = known->second.audited;
        audited.name = process.name.or_else(audited.name);
        audited.has_ended = process.alive == false;
        return FoundProcess{audited, &process, true};
    }
    if (!newcomers_.includes(process)) return std::nullopt;
    saw_unmatchable_ = saw_unmatchable_ || (process.pasid == 0 && !process.gpus.empty());
    return FoundProcess{{key.pid_only(), process.pid, process.local_pid, process.name}, &process, false};
}

} // namespace gpuward::audit

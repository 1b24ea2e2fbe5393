#include "sources/processes/assembly.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/result.hpp"
#include "base/text.hpp"
#include "model/process_key.hpp"

namespace gpuward::sources {
namespace {

template <class T>
Reading<T> sum_of_both(const Reading<T>& left, const Reading<T>& right) {
    if (!left || !right) return left ? right : left;
    return static_cast<T>(*left + *right);
}

/// A process that computes and draws on one GPU is listed there once.
void merge_use(std::vector<GpuUse>& uses, const GpuUse& more) {
    const auto found = std::ranges::find(uses, more.gpu, &GpuUse::gpu);
    if (found == uses.end()) {
        uses.push_back(more);
        return;
    }
    found->memory_bytes = sum_of_both(found->memory_bytes, more.memory_bytes);
    found->gtt_bytes = sum_of_both(found->gtt_bytes, more.gtt_bytes).or_else(more.gtt_bytes);
    found->counted_elsewhere_bytes = found->memory_bytes ? more.counted_elsewhere_bytes : 0;
    found->engine_ns = more.engine_ns;
    found->graphics = true;
}

/// A vendor may report one process twice, as computing and as drawing, with the same memory.
void merge_report(std::vector<GpuUse>& uses, const GpuUse& more) {
    const auto found = std::ranges::find(uses, more.gpu, &GpuUse::gpu);
    if (found == uses.end()) {
        uses.push_back(more);
        return;
    }
    found->memory_bytes = found->memory_bytes.or_else(more.memory_bytes);
    found->compute = found->compute || more.compute;
    found->graphics = found->graphics || more.graphics;
}

class Assembly {
public:
    Assembly(const ProcessEvidence& evidence, const ClientRoles& roles, const WatchedGpus& gpus, Needs needs,
             Snapshot& snapshot)
        : evidence_(evidence), roles_(roles), needs_(needs), snapshot_(snapshot) {
        for (const Gpu& gpu : snapshot.gpus) index_by_id_.emplace(gpu.id(), gpu.index);
        for (const auto& gpu : gpus.all()) index_by_place_.push_back(index_of(gpu.id()));
    }

    void run(const UserNames& users) {
        for (const auto& [pid, record] : evidence_.records) add_record(record);
        if (wants_any(needs_, Needs::graphics_clients)) {
            for (const auto& [pid, uses] : roles_.graphics_uses()) add_uses(local_row(pid), uses);
        }
        for (const ReportedUse& use : evidence_.reported) add_reported(host_row(use.pid), use);
        for (const ReportedUse& use : evidence_.reported_by_local_pid) add_reported(row_in_our_namespace(use.pid), use);
        add_unmatched_holders();
        note_probable_holders();
        mark_uncounted_gpus();
        drop_forged_containers();
        publish(users);
    }

private:
    int index_of(const std::string& id) const {
        const auto found = index_by_id_.find(id);
        return found == index_by_id_.end() ? -1 : found->second;
    }

    Identity identity_of(int pid) const {
        if (!wants_any(needs_, Needs::process_identity | process_detail_needs)) {
            Identity unasked = Identity::unknown(Missing::unsupported);
            if (evidence_.shows_our_pids) unasked.local_pid = pid;
            return unasked;
        }
        const auto found = evidence_.identities.find(pid);
        Identity identity = found != evidence_.identities.end() ? found->second : Identity::unknown(Missing::timeout);
        if (const auto script = evidence_.scripts.find(pid); script != evidence_.scripts.end())
            identity.script = script->second;
        return identity;
    }

    /// The record's PID is alive but has no descriptor of a GPU, so it has gone to another process.
    bool has_reused_pid(const KfdRecord& record) const {
        return (roles_.holders().contains(record.pid) || !record.uses.empty()) &&
               !evidence_.descriptors.contains(record.pid) && evidence_.holds_nothing.contains(record.pid);
    }

    Identity& host_row(int host_pid) {
        const auto match = roles_.inner_pids().find(host_pid);
        const int inner_pid = match != roles_.inner_pids().end() ? match->second : 0;
        const auto [place, is_new] = rows_.try_emplace({PidSpace::host, host_pid});
        Identity& row = place->second;
        if (!is_new) return row;
        if (evidence_.shows_host_pids) {
            row = identity_of(host_pid);
        } else if (inner_pid != 0) {
            row = identity_of(inner_pid);
            if (!row.container_pid) row.container_pid = inner_pid;
        } else {
            row = Identity::unknown(Missing::denied);
        }
        row.pid = host_pid;
        return row;
    }

    Identity& local_row(int pid) {
        if (evidence_.shows_host_pids) return host_row(pid);
        if (const KfdRecord* record = roles_.record_of(pid)) return host_row(record->pid);
        const auto [place, is_new] =
            rows_.try_emplace({evidence_.shows_our_pids ? PidSpace::ours : PidSpace::container, pid});
        if (is_new) place->second = identity_of(pid);
        return place->second;
    }

    Identity& row_in_our_namespace(int pid) {
        if (evidence_.shows_our_pids) return local_row(pid);
        // Another namespace's /proc is mounted, in which this number means something else.
        Identity& row = rows_.try_emplace({PidSpace::ours, pid}, Identity::unknown(Missing::denied)).first->second;
        row.local_pid = pid;
        return row;
    }

    void add_uses(Process& row, const std::vector<GpuUse>& uses) const {
        for (GpuUse use : uses) {
            use.gpu = index_by_place_[use.gpu];
            if (use.gpu >= 0) merge_use(row.gpus, use);
        }
    }

    void add_record(const KfdRecord& record) {
        Identity& row = host_row(record.pid);
        if (evidence_.shows_host_pids && row.alive != false && has_reused_pid(record)) {
            row = Identity::unknown(Missing::gone);
            row.pid = record.pid;
            row.alive = false;
        }
        row.pasid = record.pasid;
        add_uses(row, roles_.compute_uses(record));
        if (row.alive == false && roles_.holders().contains(record.pid)) {
            const auto& pids = roles_.holders().at(record.pid);
            row.holder_pid = identity_of(common_ancestor(evidence_, pids).value_or(pids.front())).local_pid;
        }
    }

    void add_reported(Process& row, const ReportedUse& reported) const {
        if (!row.name && reported.name) row.name = reported.name;
        row.reported_memory_bytes = reported.total_bytes;
        GpuUse use = reported.use;
        use.gpu = index_of(reported.gpu_id);
        if (use.gpu >= 0) merge_report(row.gpus, use);
    }

    /// In a container, processes that opened the driver are listed even where no record can be matched with them.
    void add_unmatched_holders() {
        if (evidence_.shows_host_pids || !wants_any(needs_, Needs::process_identity)) return;
        std::set<int> explained;
        for (const auto& [host_pid, pid] : roles_.inner_pids()) {
            explained.insert(roles_.holders().at(host_pid).begin(), roles_.holders().at(host_pid).end());
        }
        for (const auto& [pid, held] : evidence_.descriptors) {
            if (held.holds_kfd && !explained.contains(pid) && identity_of(pid).alive != false) local_row(pid);
        }
        const auto unmatched = std::ranges::count_if(rows_, [&](const auto& entry) {
            const auto& [key, row] = entry;
            return key.space == PidSpace::host && !roles_.inner_pids().contains(key.pid) && !row.gpus.empty();
        });
        if (unmatched == 0) return;
        snapshot_.notes.push_back(
            fmt::format("inside a PID namespace: {} known only by host PID; run on the host, or "
                        "with its PID namespace, to see names, users and jobs",
                        counted(unmatched, "GPU process")));
    }

    /// Without a PASID the holder is a guess, so it goes into a note and never into a field that could be acted on.
    void note_probable_holders() {
        const auto lacks_holder = [](const auto& entry) {
            const Process& row = entry.second;
            return row.alive == false && !row.gpus.empty() && !row.holder_pid && row.pasid == 0;
        };
        if (!evidence_.shows_host_pids || std::ranges::none_of(rows_, lacks_holder)) return;
        std::vector<std::string> pids;
        for (const int pid : heirs_of_ended_processes(evidence_)) {
            if (pids.size() < 8) pids.push_back(std::to_string(pid));
        }
        if (pids.empty()) return;
        snapshot_.notes.push_back(fmt::format(
            "the memory of ended processes is probably kept by PID {}, which inherited /dev/kfd", join(pids, ", ")));
    }

    void mark_uncounted_gpus() {
        for (const int index : index_by_place_) {
            if (index < 0) continue;
            Gpu& gpu = snapshot_.gpus[index];
            if (gpu.kfd_gpu_id && evidence_.records_unknown) gpu.memory_unattributed_bytes = *evidence_.records_unknown;
            if (!gpu.kfd_gpu_id && (gpu.partition || gpu.kfd_node)) gpu.memory_unattributed_bytes = Missing::invalid;
            if (gpu.kfd_gpu_id.missing_as(Missing::denied) || (!gpu.kfd_gpu_id && gpu.state == GpuState::denied)) {
                gpu.memory_unattributed_bytes = Missing::denied;
            }
        }
    }

    /// A user names their rootless containers, and could copy the id of someone else's.
    void drop_forged_containers() {
        using Claimant = std::optional<std::uint32_t>; // none for a container that root made
        const auto claimant = [](const Identity& row) {
            return row.owner.container_is_claim ? Claimant(row.container_user) : std::nullopt;
        };
        std::map<std::string, std::set<Claimant>> claimants;
        for (const auto& [key, row] : rows_) {
            if (!row.owner.container_id.empty()) claimants[row.owner.container_id].insert(claimant(row));
        }
        for (auto& [key, row] : rows_) {
            if (row.owner.container_is_claim && claimants[row.owner.container_id].size() > 1)
                row.owner.container_id.clear();
        }
    }

    void publish(const UserNames& users) {
        snapshot_.processes.reserve(rows_.size());
        for (auto& [key, row] : rows_) {
            row.user = row.uid ? users.known(*row.uid) : row.uid.reason();
            name_pod(row.owner, evidence_.pods);
            std::ranges::sort(row.gpus, {}, &GpuUse::gpu);
            snapshot_.processes.push_back(std::move(static_cast<Process&>(row)));
        }
    }

    const ProcessEvidence& evidence_;
    const ClientRoles& roles_;
    Needs needs_;
    Snapshot& snapshot_;
    std::unordered_map<std::string, int> index_by_id_;
    std::vector<int> index_by_place_;
    std::map<ProcessKey, Identity> rows_;
};

} // namespace

void assemble_processes(const ProcessEvidence& evidence, const ClientRoles& roles, const WatchedGpus& gpus,
                        const UserNames& users, Needs needs, Snapshot& snapshot) {
    snapshot.host_pids_visible = evidence.shows_host_pids;
    if (evidence.records_unknown) snapshot.processes_complete = false;
    if (evidence.reports_omit_other_namespaces) {
        snapshot.own_namespace_complete = snapshot.processes_complete && evidence.shows_our_pids && gpus.all().empty();
        snapshot.processes_complete = false;
    }
    Assembly(evidence, roles, gpus, needs, snapshot).run(users);
}

} // namespace gpuward::sources

#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "sources/processes/evidence.hpp"

// What DRM clients reveal: which are graphics or video, and which process is behind a KFD record.
namespace gpuward::sources {

/// Tells the clients that a ROCm runtime opened from the others, and matches KFD's records with the processes in
/// /proc. It refers to its arguments, and changes neither. In its results `gpu` is a place in WatchedGpus.
class ClientRoles {
public:
    ClientRoles(const ProcessEvidence& evidence, const WatchedGpus& gpus);

    /// For each KFD record, by host PID, the processes whose clients carry its PASID. A PASID that is 0, or that two
    /// records have, names nobody.
    const std::map<int, std::vector<int>>& holders() const { return holders_; }
    /// Inside a PID namespace, the PID in /proc of each record's process, by host PID. It is empty on the host.
    const std::map<int, int>& inner_pids() const { return inner_pids_; }
    /// Null where the process with this PID in /proc has none.
    const KfdRecord* record_of(int pid) const;

    /// The record's uses, with the GTT that the runtime's clients show on an APU.
    std::vector<GpuUse> compute_uses(const KfdRecord& record) const;
    /// The graphics and video memory of each process. A runtime's clients are left out, because KFD has already
    /// counted their memory and fdinfo adds that of their peers.
    std::map<int, std::vector<GpuUse>> graphics_uses() const;
    /// The positions of those of a process's clients that any of the above results depends on.
    std::vector<std::size_t> clients_in_use(int pid) const;

private:
    void match_records();
    void judge_clients(int pid, const KfdRecord& record, std::span<const OpenClient> clients);
    bool is_runtimes(int pid, const OpenClient& client) const;

    const ProcessEvidence& evidence_;
    const WatchedGpus& gpus_;
    std::map<int, std::vector<int>> holders_;
    std::map<int, int> inner_pids_;
    std::map<int, const KfdRecord*> records_; // by PID in /proc
    std::set<std::uint32_t> runtime_pasids_;
    std::map<std::pair<int, std::uint64_t>, bool> judged_as_runtimes_; // by GPU and client
};

/// Of processes that share clients, the one that the others were forked from.
std::optional<int> common_ancestor(const ProcessEvidence& evidence, const std::vector<int>& pids);

/// Processes that hold /dev/kfd with no record of their own, and whose clients are not those of one that has.
std::vector<int> heirs_of_ended_processes(const ProcessEvidence& evidence);

} // namespace gpuward::sources

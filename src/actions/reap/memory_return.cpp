#include <algorithm>

#include "actions/reap/outcome.hpp"
#include "checks/hardware.hpp"

namespace gpuward::reap {
namespace {

constexpr double least_slack_bytes = 16 * MiB;

const Gpu* gpu_with_id(const Snapshot& snapshot, const std::string& id) {
    const auto found = std::ranges::find(snapshot.gpus, id, &Gpu::id);
    return found == snapshot.gpus.end() ? nullptr : &*found;
}

/// What the ended processes had on one GPU.
struct EndedShare {
    double known_bytes = 0;
    bool has_unknown_part = false;
    bool is_still_listed = false;
};

EndedShare ended_share(const Snapshot& before, const Gpu& was, const Snapshot& after, const Gpu& is,
                       const std::vector<int>& ended_pids) {
    const auto has_ended = [&](const std::optional<int>& pid) { return std::ranges::count(ended_pids, pid) > 0; };
    EndedShare share;
    for (const Process& process : before.processes) {
        const GpuUse* use = process.use_of(was.index);
        if (use == nullptr || (!has_ended(process.local_pid) && !has_ended(process.holder_pid))) continue;
        const auto is_its_record = [&](const Process& later) {
            return later.pid == process.pid && later.use_of(is.index) != nullptr;
        };
        share.known_bytes += static_cast<double>(use->own_bytes());
        if (!use->memory_bytes) share.has_unknown_part = true;
        if (std::ranges::any_of(after.processes, is_its_record)) share.is_still_listed = true;
    }
    return share;
}

double rise(std::uint64_t from, std::uint64_t to) {
    return static_cast<double>(to) - static_cast<double>(from);
}

/// Whether no more memory is without an owner than before.
Reading<bool> none_was_orphaned(const Gpu& was, const Gpu& is, double slack) {
    const GpuNumbers::Count& orphaned = is.memory_unattributed_bytes;
    // A partition, an APU or a GH200 has no such figure, so its processes' records are all there is to go by.
    if (orphaned.missing_as(Missing::unsupported) && (is.partition || is.shares_system_memory || is.memory_numa_node))
        return true;
    if (!orphaned) return orphaned.reason();
    if (was.memory_unattributed_bytes) return rise(*was.memory_unattributed_bytes, *orphaned) <= slack;
    if (rise(checks::idle_memory_bytes(is), *orphaned) <= slack) return true;
    return was.memory_unattributed_bytes.reason();
}

Reading<bool> came_back(const Gpu& was, const Gpu& is, const EndedShare& share) {
    if (share.known_bytes == 0 && !share.has_unknown_part) return true;
    if (!is.memory_used_bytes) return is.memory_used_bytes.reason();
    const double slack = std::max(least_slack_bytes, share.known_bytes / 10);
    const bool can_compare = was.memory_used_bytes && !share.has_unknown_part;
    if (can_compare && rise(*was.memory_used_bytes, *is.memory_used_bytes) <= slack - share.known_bytes) return true;
    // A neighbour may have taken more meanwhile, so that use did not fall.
    if (share.is_still_listed) return false;
    return none_was_orphaned(was, is, slack);
}

} // namespace

std::vector<MemoryReturn> compare_memory(const Snapshot& before, const Snapshot& after,
                                         const std::vector<std::string>& gpu_ids, const std::vector<int>& ended_pids) {
    std::vector<MemoryReturn> returns;
    for (const std::string& id : gpu_ids) {
        const Gpu* was = gpu_with_id(before, id);
        const Gpu* is = gpu_with_id(after, id);
        if (was == nullptr) continue;
        MemoryReturn memory{was->index, id, was->memory_used_bytes, Missing::gone, Missing::gone};
        if (is != nullptr) {
            memory.after_bytes = is->memory_used_bytes;
            memory.came_back = came_back(*was, *is, ended_share(before, *was, after, *is, ended_pids));
        }
        returns.push_back(std::move(memory));
    }
    return returns;
}

} // namespace gpuward::reap

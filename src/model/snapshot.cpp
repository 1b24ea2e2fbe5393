#include "model/snapshot.hpp"

#include <algorithm>
#include <numeric>

#include "base/lists.hpp"
#include "base/text.hpp"

namespace gpuward {

std::string_view name_of(AllocationSource source) {
    constexpr std::string_view names[] = {"slurm", "kubelet", "lease"};
    return names[static_cast<int>(source)];
}

std::vector<int> all_indexes(const Snapshot& snapshot) {
    std::vector<int> all(snapshot.gpus.size());
    std::iota(all.begin(), all.end(), 0);
    return all;
}

std::vector<int> indexes_of(const Snapshot& snapshot, const std::vector<std::string>& ids) {
    std::vector<int> indexes = all_indexes(snapshot);
    std::erase_if(indexes, [&](int index) { return std::ranges::count(ids, snapshot.gpus[index].id()) == 0; });
    return indexes;
}

std::vector<std::string> ids_of(const Snapshot& snapshot, const std::vector<int>& indexes) {
    return mapped(indexes, [&](int index) { return snapshot.gpus[index].id(); });
}

bool lists_every_process_on(const Gpu& gpu, const Snapshot& snapshot) {
    const bool is_out_of_sight =
        gpu.kfd_gpu_id.missing_as(Missing::denied) || (!gpu.kfd_gpu_id && gpu.state == GpuState::denied);
    return snapshot.processes_complete && !is_out_of_sight;
}

bool lists_every_process_on(std::span<const int> gpus, const Snapshot& snapshot) {
    const auto is_in_sight = [&](int index) { return lists_every_process_on(snapshot.gpus[index], snapshot); };
    return snapshot.processes_complete && std::ranges::all_of(gpus, is_in_sight);
}

const SelftestRecord* selftest_record_of(const Snapshot& snapshot, const Gpu& gpu, std::string_view check) {
    const Board* board = board_of(snapshot.past.boards, gpu, snapshot.gpus);
    if (board == nullptr) return nullptr;
    const auto found = std::ranges::find(board->selftests, check, &SelftestRecord::check);
    return found == board->selftests.end() ? nullptr : &*found;
}

std::string explain_no_gpus(const Snapshot& snapshot) {
    if (!snapshot.errors.empty()) return "no GPU could be read: " + join(snapshot.errors, "; ");
    return "no GPU found: looked for AMD and Hygon GPUs in /sys, for NVIDIA's driver, and for the vendors' programs";
}

} // namespace gpuward

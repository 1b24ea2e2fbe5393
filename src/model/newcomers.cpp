#include "model/newcomers.hpp"

#include <algorithm>

namespace gpuward {
namespace {

std::vector<int> sorted_host_pids(const Snapshot& snapshot) {
    std::vector<int> pids;
    for (const Process& process : snapshot.processes) {
        if (process.pid) pids.push_back(*process.pid);
    }
    std::ranges::sort(pids);
    return pids;
}

} // namespace

Newcomers::Newcomers(const Snapshot& at_start) : there_at_start_(sorted_host_pids(at_start)) {}

void Newcomers::update(const Snapshot& now) {
    if (!now.processes_complete || !now.gpus_complete) return;
    const auto present = sorted_host_pids(now);
    std::erase_if(there_at_start_, [&](int pid) { return !std::ranges::binary_search(present, pid); });
}

bool Newcomers::includes(const Process& process) const {
    return process.pid && !std::ranges::binary_search(there_at_start_, *process.pid);
}

} // namespace gpuward

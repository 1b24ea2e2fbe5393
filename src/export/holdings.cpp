#include "export/holdings.hpp"

#include <algorithm>
#include <map>

#include "base/safe_text.hpp"

namespace gpuward::exporter {
namespace {

/// None where the process belongs to no such group.
std::vector<Label> labels_of(const Process& process, HolderKind kind) {
    const Ownership& owner = process.owner;
    const std::string job = Workload::of(owner).job_id();
    const std::string user = user_of(process);
    switch (kind) {
    case HolderKind::job:
        if (job.empty()) return {};
        return {{"slurm_job", job}, {"user", user}};
    case HolderKind::pod:
        if (owner.pod_uid.empty()) return {};
        return {{"namespace", owner.pod_namespace}, {"pod", owner.pod_name}, {"pod_uid", owner.pod_uid}};
    case HolderKind::container:
        if (owner.container_id.empty()) return {};
        return {{"container_id", owner.container_id},
                {"namespace", owner.pod_namespace},
                {"pod", owner.pod_name},
                {"user", user}};
    case HolderKind::user:
        if (user.empty()) return {};
        return {{"user", user}};
    case HolderKind::process:
        if (!process.pid && !process.local_pid) return {};
        return {{process.pid ? "pid" : "local_pid", std::to_string(process.pid ? *process.pid : *process.local_pid)},
                {"name", process.name.value_or("")},
                {"user", user},
                {"slurm_job", job}};
    }
    return {};
}

} // namespace

std::vector<Holding> holdings(const timeline::Sample& sample, HolderKind kind) {
    struct Sum {
        std::uint64_t bytes = 0;
        bool whole = true;
    };
    std::map<std::pair<int, std::vector<Label>>, Sum> sums;
    for (const Process& process : sample.snapshot().processes) {
        std::vector<Label> labels = labels_of(process, kind);
        if (labels.empty()) continue;
        for (Label& label : labels) label.value = valid_utf8(label.value);
        for (const GpuUse& use : process.gpus) {
            if (!std::ranges::binary_search(sample.gpus, use.gpu)) continue;
            Sum& sum = sums[{use.gpu, labels}];
            sum.bytes += kind == HolderKind::process ? use.memory_bytes.value_or(0) : use.own_bytes();
            sum.whole = sum.whole && use.memory_bytes;
        }
    }
    std::vector<Holding> held;
    for (const auto& [key, sum] : sums) {
        if (sum.whole) held.push_back({&sample.snapshot().gpus[key.first], key.second, sum.bytes});
    }
    return held;
}

} // namespace gpuward::exporter

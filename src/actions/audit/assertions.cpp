#include "actions/audit/assertions.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "visibility/machine.hpp"

namespace gpuward::audit {
namespace {

constexpr std::size_t most_named = 16;

std::string describe_share(const GpuShare& share) {
    const bool only_queues = share.memory_bytes == Reading<std::uint64_t>(0) && share.queues;
    if (only_queues) return fmt::format("{} with {}", describe(share.audited), counted(*share.queues, "queue"));
    if (!share.memory_bytes) return describe(share.audited);
    return fmt::format("{} with {}", describe(share.audited), format_bytes(*share.memory_bytes));
}

void add_breach(AssertionFinding& result, int gpu, const std::string& id, std::string_view what,
                std::vector<GpuShare> shares) {
    std::ranges::stable_sort(shares, {}, [](const GpuShare& share) { return share.audited.rank; });
    std::vector<std::string> names;
    for (const GpuShare& share : shares) {
        result.processes.push_back(share.audited);
        if (names.size() < most_named) names.push_back(describe_share(share));
    }
    if (shares.size() > most_named) names.push_back(fmt::format("and {} more", shares.size() - most_named));
    result.message = result.verdict == Verdict::fail ? result.message + "; " : std::string();
    result.message += fmt::format("GPU {} {}: {}", gpu, what, join(names, ", "));
    result.verdict = Verdict::fail;
    result.gpus.push_back(gpu);
    result.ids.push_back(id);
}

AssertionFinding judge_process_count(std::size_t limit, const Peaks& peaks) {
    AssertionFinding result{{.check = "max-procs-per-gpu", .limit = limit}, std::to_string(limit)};
    for (const auto& [id, gpu] : peaks.gpus()) {
        if (gpu.most_processes.processes <= limit) continue;
        auto shares = gpu.most_processes.shares;
        std::erase_if(shares, [](const GpuShare& share) { return share.audited.has_ended; });
        add_breach(result, gpu.index, id, "had " + counted(gpu.most_processes.processes, "process"), std::move(shares));
    }
    return result;
}

AssertionFinding judge_gpus_used(const Assertions& assertions, const Peaks& peaks) {
    AssertionFinding result{{.check = "only-gpus"}, assertions.only_gpus};
    const auto processes = peaks.processes();
    for (const auto& [id, gpu] : peaks.gpus()) {
        if (std::ranges::count(*assertions.only_gpu_ids, id) > 0) continue;
        std::vector<GpuShare> shares;
        for (const ProcessReport& process : processes) {
            const auto use = std::ranges::find(process.gpus, id, &UsePeak::gpu_id);
            if (use != process.gpus.end()) shares.push_back({process, use->memory_bytes, use->queues});
        }
        add_breach(result, gpu.index, id, "was used", std::move(shares));
    }
    return result;
}

AssertionFinding judge_memory(std::uint64_t limit, const Peaks& peaks) {
    AssertionFinding result{{.check = "max-memory", .limit = limit}, format_bytes(limit)};
    for (const auto& [id, gpu] : peaks.gpus()) {
        if (gpu.most_memory.known_bytes > limit) {
            add_breach(result, gpu.index, id, "held " + format_bytes(gpu.most_memory.known_bytes),
                       gpu.most_memory.shares);
        } else if (gpu.memory_unknown && result.verdict == Verdict::pass) {
            result.verdict = Verdict::unknown;
            result.message = fmt::format("the driver gave no figure for a process's memory on GPU {} ({})", gpu.index,
                                         name_of(*gpu.memory_unknown));
        }
    }
    return result;
}

AssertionFinding judge_gpu_count(std::size_t expected, const Peaks& peaks) {
    AssertionFinding result{{.check = "expect-gpus", .limit = expected}, std::to_string(expected)};
    const std::size_t used = peaks.gpus().size();
    if (used == expected) return result;
    result.verdict = Verdict::fail;
    result.rests_on_absence = used < expected;
    std::map<int, std::string> by_index;
    for (const auto& [id, gpu] : peaks.gpus()) by_index.emplace(gpu.index, id);
    for (const auto& [index, id] : by_index) {
        result.gpus.push_back(index);
        result.ids.push_back(id);
    }
    result.message =
        used == 0 ? "the command was never seen on a GPU"
                  : fmt::format("the command used {}: {}", counted(used, "GPU"), visibility::gpus_text(result.gpus));
    return result;
}

} // namespace

std::string describe(const AuditedProcess& audited) {
    std::string text = audited.local_pid ? fmt::format("PID {}", *audited.local_pid)
                                         : fmt::format("host PID {}", audited.pid.value_or(0));
    if (audited.rank) text += fmt::format(" (rank {})", *audited.rank);
    return text;
}

std::vector<AssertionFinding> judge(const Assertions& assertions, const Peaks& peaks) {
    std::vector<AssertionFinding> results;
    if (assertions.max_procs_per_gpu) results.push_back(judge_process_count(*assertions.max_procs_per_gpu, peaks));
    if (assertions.only_gpu_ids) results.push_back(judge_gpus_used(assertions, peaks));
    if (assertions.max_memory_bytes) results.push_back(judge_memory(*assertions.max_memory_bytes, peaks));
    if (assertions.expected_gpus) results.push_back(judge_gpu_count(*assertions.expected_gpus, peaks));
    return results;
}

} // namespace gpuward::audit

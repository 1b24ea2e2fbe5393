#include "actions/audit/assertions.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace gpuward::audit {
namespace {

constexpr std::size_t most_named = 16;

std::string describe_share(const Crowd::Share& share) {
    const bool only_queues = share.memory_bytes == Reading<std::uint64_t>(0) && share.queues;
    if (only_queues) return fmt::format("{} with {}", describe(share.member), counted(*share.queues, "queue"));
    if (!share.memory_bytes) return describe(share.member);
    return fmt::format("{} with {}", describe(share.member), format_bytes(*share.memory_bytes));
}

void add_breach(AssertionResult& result, int gpu, std::string_view what, std::vector<Crowd::Share> shares) {
    std::ranges::stable_sort(shares, {}, [](const Crowd::Share& share) { return share.member.rank; });
    std::vector<std::string> names;
    for (const Crowd::Share& share : shares) {
        result.processes.push_back(share.member);
        if (names.size() < most_named) names.push_back(describe_share(share));
    }
    if (shares.size() > most_named) names.push_back(fmt::format("and {} more", shares.size() - most_named));
    result.message = result.verdict == Verdict::fail ? result.message + "; " : std::string();
    result.message += fmt::format("GPU {} {}: {}", gpu, what, join(names, ", "));
    result.verdict = Verdict::fail;
    result.gpus.push_back(gpu);
}

AssertionResult judge_process_count(std::size_t limit, const Ledger& ledger) {
    AssertionResult result{"max-procs-per-gpu", std::to_string(limit)};
    for (const auto& [id, gpu] : ledger.gpus()) {
        if (gpu.fullest.processes <= limit) continue;
        auto shares = gpu.fullest.shares;
        std::erase_if(shares, [](const Crowd::Share& share) { return share.member.has_ended; });
        add_breach(result, gpu.index, "had " + counted(gpu.fullest.processes, "process"), std::move(shares));
    }
    return result;
}

AssertionResult judge_gpus_used(const Assertions& assertions, const Ledger& ledger) {
    AssertionResult result{"only-gpus", assertions.only_gpus};
    const auto processes = ledger.processes();
    for (const auto& [id, gpu] : ledger.gpus()) {
        if (std::ranges::count(*assertions.only_gpu_ids, id) > 0) continue;
        std::vector<Crowd::Share> shares;
        for (const ProcessReport& process : processes) {
            const auto use = std::ranges::find(process.gpus, id, &UsePeak::gpu_id);
            if (use != process.gpus.end()) shares.push_back({process, use->memory_bytes, use->queues});
        }
        add_breach(result, gpu.index, "was used", std::move(shares));
    }
    return result;
}

AssertionResult judge_memory(std::uint64_t limit, const Ledger& ledger) {
    AssertionResult result{"max-memory", format_bytes(limit)};
    for (const auto& [id, gpu] : ledger.gpus()) {
        if (gpu.heaviest.known_bytes > limit) {
            add_breach(result, gpu.index, "held " + format_bytes(gpu.heaviest.known_bytes), gpu.heaviest.shares);
        } else if (gpu.memory_unknown && result.verdict == Verdict::pass) {
            result.verdict = Verdict::unknown;
            result.message = fmt::format("the driver gave no figure for a process's memory on GPU {} ({})", gpu.index,
                                         name_of(*gpu.memory_unknown));
        }
    }
    return result;
}

} // namespace

std::string describe(const Member& member) {
    std::string text = member.local_pid ? fmt::format("PID {}", *member.local_pid)
                                        : fmt::format("host PID {}", member.pid.value_or(0));
    if (member.rank) text += fmt::format(" (rank {})", *member.rank);
    return text;
}

std::vector<AssertionResult> judge(const Assertions& assertions, const Ledger& ledger) {
    std::vector<AssertionResult> results;
    if (assertions.max_procs_per_gpu) results.push_back(judge_process_count(*assertions.max_procs_per_gpu, ledger));
    if (assertions.only_gpu_ids) results.push_back(judge_gpus_used(assertions, ledger));
    if (assertions.max_memory_bytes) results.push_back(judge_memory(*assertions.max_memory_bytes, ledger));
    return results;
}

} // namespace gpuward::audit

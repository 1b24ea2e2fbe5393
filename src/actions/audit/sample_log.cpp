#include "actions/audit/sample_log.hpp"

#include "render/csv.hpp"

namespace gpuward::audit {
namespace {

template <class Number>
std::string log_cell(const Number& maybe) {
    return maybe ? fmt::format("{}", *maybe) : std::string();
}

std::string process_cells(const AuditedProcess& audited, const GpuUse& use) {
    return fmt::format("{},{},{},{},{},{}", log_cell(audited.pid), log_cell(audited.local_pid), log_cell(audited.rank),
                       render::csv_text(audited.name.value_or("")), log_cell(use.memory_bytes), log_cell(use.queues));
}

} // namespace

std::string log_lines(const Snapshot& snapshot, std::span<const FoundProcess> all_found, Seconds elapsed) {
    std::vector<std::vector<std::string>> on_gpu(snapshot.gpus.size());
    for (const FoundProcess& found : all_found) {
        for (const GpuUse& use : found.process->gpus) on_gpu[use.gpu].push_back(process_cells(found.audited, use));
    }
    const std::string time = format_time(snapshot.time);
    std::string lines;
    for (const Gpu& gpu : snapshot.gpus) {
        if (on_gpu[gpu.index].empty()) on_gpu[gpu.index].emplace_back(",,,,,");
        for (const std::string& process : on_gpu[gpu.index]) {
            lines += fmt::format("{},{:.3f},{},{},{},{},{},{},{}\n", time, elapsed.count(), gpu.index, gpu.id(),
                                 process, log_cell(gpu.memory_used_bytes), log_cell(gpu.memory_total_bytes),
                                 log_cell(gpu.busy_percent), log_cell(gpu.power_w));
        }
    }
    return lines;
}

} // namespace gpuward::audit

#include "render/remarks.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "checks/occupants.hpp"
#include "model/attribution.hpp"
#include "render/cells.hpp"

namespace gpuward::render {
namespace {

constexpr std::size_t most_pids_named = 16;

std::string some_of(std::vector<std::string> names) {
    if (names.size() > most_pids_named + 1) {
        const std::size_t more = names.size() - most_pids_named;
        names.resize(most_pids_named);
        names.push_back(fmt::format("and {} more", more));
    }
    return join(names, ", ");
}

Remark stray_remark(int gpu, std::span<const ProcessRow> rows) {
    std::uint64_t wasted = 0;
    std::vector<std::string> names;
    for (const ProcessRow& row : rows) {
        wasted += row.use->own_bytes();
        names.push_back(fmt::format("{} (GPU {})", pid_text(*row.process), largest_use(*row.process)->gpu));
    }
    return {"stray", Tone::caution,
            fmt::format("{} MiB of GPU {} is wasted by {} whose main GPU is another: {}.", wasted / MiB, gpu,
                        counted(rows.size(), "process"), some_of(std::move(names)))};
}

Remark dead_remark(std::span<const Process* const> dead) {
    std::vector<std::string> names;
    for (const Process* process : dead) {
        names.push_back(pid_text(*process));
        if (process->holder_pid) names.back() += fmt::format(" (kept by PID {})", *process->holder_pid);
    }
    return {"dead", Tone::bad,
            fmt::format("{} ended without freeing GPU memory: {}.", counted(dead.size(), "process"),
                        some_of(std::move(names)))};
}

} // namespace

std::vector<Remark> remarks_on(const Snapshot& snapshot, std::span<const int> gpus) {
    std::map<int, std::vector<ProcessRow>> strays;
    std::vector<const Process*> dead;
    for (const ProcessRow& row : process_rows(snapshot)) {
        if (std::ranges::find(gpus, row.use->gpu) == gpus.end()) continue;
        if (row.use->stray) strays[row.use->gpu].push_back(row);
        if (row.process->alive == false && (dead.empty() || dead.back() != row.process)) dead.push_back(row.process);
    }
    std::vector<Remark> remarks;
    remarks.reserve(strays.size());
    for (const auto& [gpu, rows] : strays) remarks.push_back(stray_remark(gpu, rows));
    if (!dead.empty()) remarks.push_back(dead_remark(dead));
    if (auto limit = visibility_remark(snapshot, gpus)) remarks.push_back(std::move(*limit));
    return remarks;
}

std::optional<Remark> queue_remark(const Snapshot& snapshot) {
    const auto& [waiters, longest_wait_s] = snapshot.queue;
    if (waiters == 0) return std::nullopt;
    return Remark{
        "queue", Tone::accent,
        fmt::format("{} {} for {}; see gpuward queue.", counted(waiters, "run"),
                    waiters == 1 ? "has waited" : "are waiting, the first", format_duration(Seconds(longest_wait_s)))};
}

std::optional<Remark> visibility_remark(const Snapshot& snapshot, std::span<const int> gpus) {
    if (std::ranges::any_of(snapshot.processes,
                            [&](const Process& process) { return is_foreign(process, snapshot); })) {
        return Remark{"note", Tone::dim,
                      "A host PID belongs to another PID namespace, and does not name that process here. "
                      "Run gpuward on the host to see whose it is."};
    }
    const auto is_accounted_for = [&](int index) {
        const Gpu& gpu = snapshot.gpus[index];
        if (snapshot.processes_complete) return lists_every_process_on(gpu, snapshot);
        return checks::lists_all_that_matter(snapshot, gpu, {});
    };
    if (gpus.empty() ? snapshot.processes_complete : std::ranges::all_of(gpus, is_accounted_for)) return std::nullopt;
    const GpuSource source = snapshot.gpus.empty() ? GpuSource::sysfs : snapshot.gpus.front().source;
    if (source != GpuSource::sysfs && source != GpuSource::nvml) {
        return Remark{"note", Tone::dim, fmt::format("{} may not list every process.", name_of(source))};
    }
    return Remark{"note", Tone::dim, "Some processes may be hidden from you; root on the host sees them all."};
}

std::vector<Line> remark_lines(std::span<const Remark> remarks, const Display& display) {
    std::vector<Line> lines;
    for (const Remark& remark : remarks) {
        const Line lead = Line(remark.topic + ":", remark.tone).add(" ").pad_to(7);
        const auto more = wrapped(lead, remark.text, remark.tone == Tone::dim ? Tone::dim : Tone::plain, display);
        lines.insert(lines.end(), more.begin(), more.end());
    }
    return lines;
}

} // namespace gpuward::render

#include "render/holders.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "checks/occupants.hpp"
#include "render/cells.hpp"
#include "render/occupancy.hpp"
#include "render/table.hpp"

namespace gpuward::render {
namespace {

constexpr std::size_t most_processes_listed = 24; // on one GPU; the smallest of any more share a line

/// One line under a device.
struct HolderLine {
    std::string index; // of the partition; empty on a whole device
    std::vector<Cell> cells;
};

HolderLine holder_text(Line text) {
    return {"", {Cell::running_on(std::move(text))}};
}

HolderLine process_holder(const ProcessRow& row, const Snapshot& snapshot, const Display& display) {
    const Process& process = *row.process;
    const GpuUse& use = *row.use;
    // Rounded to a share of its partition, a small context would look like nothing.
    const bool as_share = row.gpu->partition && use.memory_bytes.value_or(0) >= GiB;
    Line memory = share_cell(use.memory_bytes, as_share ? row.gpu->memory_total_bytes : Gpu::Count());
    Line gtt;
    if (row.gpu->shares_system_memory) {
        // An APU's driver serves large requests from system memory, and then both counters have the same bytes.
        const bool same_bytes = use.gtt_bytes.value_or(0) > 0 && use.gtt_bytes == use.memory_bytes;
        gtt = same_bytes ? Line("all in GTT", Tone::dim) : Line("GTT ", Tone::dim).add(bytes_cell(use.gtt_bytes));
    }
    const std::string age = process.age_s ? format_duration(Seconds(*process.age_s)) : "";
    return {"",
            {pid_cell(process), user_cell(process), process_name_cell(process), std::move(memory), std::move(gtt),
             Cell(age, Tone::dim), standing_cell(row, snapshot, display.width * 2 / 5, display)}};
}

HolderLine overflow_holder(std::span<const ProcessRow> rows) {
    return holder_text(Line(fmt::format("and {} more with {}: see gpuward ps --gpus {}", rows.size(),
                                        memory_sum_text(rows), rows.front().gpu->id()),
                            Tone::dim));
}

std::vector<HolderLine> holders_of_gpu(const Gpu& gpu, std::vector<ProcessRow> rows, const Snapshot& snapshot,
                                       const Display& display) {
    std::ranges::stable_sort(rows, std::greater<>(), [](const auto& row) { return row.use->memory_bytes.value_or(0); });
    const std::size_t listed = rows.size() <= most_processes_listed + 1 ? rows.size() : most_processes_listed;
    std::vector<HolderLine> holders;
    holders.reserve(listed);
    for (std::size_t i = 0; i < listed; ++i) holders.push_back(process_holder(rows[i], snapshot, display));
    if (listed < rows.size()) holders.push_back(overflow_holder(std::span(rows).subspan(listed)));
    if (const auto bytes = checks::unowned_memory(gpu)) {
        holders.push_back(holder_text(
            Line(format_bytes(*bytes) + " unattributed", Tone::caution)
                .add(snapshot.processes_complete ? ": no process accounts for it" : ": perhaps a hidden process's",
                     Tone::dim)));
    }
    for (const Lease& lease : snapshot.leases) {
        if (std::ranges::count(lease.gpus, gpu.index) > 0) holders.push_back(holder_text(lease_line(lease)));
    }
    return holders;
}

/// Neighbouring partitions that nobody holds, and that are alike, share a line.
std::vector<HolderLine> vacant_partitions(std::span<const Gpu* const> vacant, const Snapshot& snapshot) {
    std::vector<HolderLine> holders;
    for (std::size_t first = 0, end = 0; first < vacant.size(); first = end) {
        const Gpu& gpu = *vacant[first];
        std::vector<int> indexes;
        while (end < vacant.size() && vacant[end]->index == gpu.index + static_cast<int>(end - first) &&
               vacant[end]->state == gpu.state && vacant[end]->memory_total_bytes == gpu.memory_total_bytes &&
               occupancy_of(*vacant[end]) == occupancy_of(gpu)) {
            indexes.push_back(vacant[end++]->index);
        }
        Line text(counted(indexes.size(), "partition"), Tone::dim);
        const Line objection = why_not_free(gpu, snapshot);
        const bool is_surely_empty = checks::lists_all_that_matter(snapshot, gpu, {});
        if (objection.width() > 0) {
            text.add(", ", Tone::dim).add(objection);
        } else {
            if (gpu.memory_total_bytes) text.add(" of " + format_bytes(*gpu.memory_total_bytes), Tone::dim);
            text.add(is_surely_empty ? " with no process" : " with no visible process", Tone::dim);
        }
        holders.push_back(holder_text(gpu.state == GpuState::active ? text : state_cell(gpu.state)));
        holders.back().index = format_number_list(indexes);
    }
    return holders;
}

std::vector<HolderLine> holders_of_device(const Device& device, const std::vector<std::vector<ProcessRow>>& rows_on,
                                          const Snapshot& snapshot, const Display& display) {
    std::vector<HolderLine> holders;
    std::vector<const Gpu*> vacant;
    const auto take = [&](std::vector<HolderLine> more) { std::ranges::move(more, std::back_inserter(holders)); };
    for (const Gpu* gpu : device.gpus) {
        std::vector<HolderLine> own = holders_of_gpu(*gpu, rows_on[gpu->index], snapshot, display);
        if (own.empty()) {
            if (gpu->partition && device.lead().state == GpuState::active) vacant.push_back(gpu);
            if (Line objection = why_not_free(*gpu, snapshot); !gpu->partition && objection.width() > 0)
                holders.push_back(holder_text(std::move(objection)));
            continue;
        }
        if (gpu->partition) own.front().index = std::to_string(gpu->index);
        take(vacant_partitions(std::exchange(vacant, {}), snapshot));
        take(std::move(own));
    }
    take(vacant_partitions(vacant, snapshot));
    if (holders.size() == 1 && vacant.size() == device.gpus.size()) holders.front().index.clear(); // the device's own
    return holders;
}

} // namespace

Line lease_line(const Lease& lease) {
    Line text(lease.shared ? "shared lease" : "leased", Tone::accent);
    if (lease.user) text.add(" by ", Tone::dim).add(*lease.user, Tone::accent);
    if (lease.pid) text.add(fmt::format(", PID {}", *lease.pid));
    if (lease.name) text.add(" (").add(*lease.name).add(")");
    if (lease.promised_bytes) text.add(", " + format_bytes(*lease.promised_bytes) + " promised");
    if (lease.age_s) text.add(", for " + format_duration(Seconds(*lease.age_s)), Tone::dim);
    return text;
}

std::vector<std::vector<Line>> holder_lines(const Snapshot& snapshot, std::span<const Device> devices,
                                            std::size_t index_width, const Display& display) {
    std::vector<std::vector<ProcessRow>> rows_on(snapshot.gpus.size());
    for (const ProcessRow& row : process_rows(snapshot)) rows_on[row.use->gpu].push_back(row);

    // PID, user, name, memory, GTT, age, owner and marks.
    Table table({{"", true}, {"", false, 8}, {"", false, 15}, {"", true}, {}, {"", true, 0, 1}, {}});
    std::vector<std::vector<Line>> lines;
    for (const Device& device : devices) {
        std::vector<HolderLine> holders = holders_of_device(device, rows_on, snapshot, display);
        lines.emplace_back();
        for (HolderLine& holder : holders) {
            const char* branch =
                &holder == &holders.back() ? display.glyph("  └ ", "    ") : display.glyph("  ├ ", "    ");
            lines.back().push_back(
                Line().pad_to(index_width - holder.index.size()).add(holder.index).add(branch, Tone::dim));
            table.add_row(std::move(holder.cells));
        }
    }
    Display inner = display;
    inner.width -= std::min(inner.width, index_width + 4);
    const std::vector<Line> rows = table.lines(inner, false);
    auto row = rows.begin();
    for (auto& of_device : lines) {
        for (Line& line : of_device) line.add(*row++);
    }
    return lines;
}

} // namespace gpuward::render

#include "tui/process_list.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "model/process_query.hpp"
#include "render/cells.hpp"
#include "tui/gpu_panel.hpp"

namespace gpuward::tui {
namespace {

/// Every word of the filter must be somewhere in what the row can show.
bool matches_filter(const ProcessRow& row, const Snapshot& snapshot, std::span<const std::string_view> words) {
    if (words.empty()) return true;
    const Process& process = *row.process;
    const std::string text = to_lower(fmt::format(
        "{} {} {} {} {} {} {}", render::pid_text(process), render::user_cell(process).text({}),
        process.name.value_or(""), render::process_name_cell(process).text({}), process.command.value_or(""),
        render::owner_cell(process.shown_owner()).text({}), render::marks_cell(row, snapshot).text({})));
    return std::ranges::all_of(words, [&](std::string_view word) { return contains(text, word); });
}

void put_in_order(std::vector<ProcessRow>& rows, const LiveData& live, const ViewState& state) {
    if (state.order == Order::cpu || state.order == Order::load) {
        std::ranges::stable_sort(rows, {}, [&](const ProcessRow& row) {
            const Reading<double> percent = state.order == Order::cpu
                                                ? Reading<double>::from(live.cpu.percent(*row.process))
                                                : live.loads.of(row).percent;
            return std::pair(!percent, percent.value_or(0) * (state.reversed ? 1 : -1));
        });
        return;
    }
    std::array keys{*parse_sort_key(order_names[static_cast<std::size_t>(state.order)]), *parse_sort_key("memory")};
    keys[0].descending = keys[0].descending != state.reversed;
    sort_rows(rows, keys);
}

std::string group_label(const Process& process, ProcessGrouping grouping) {
    if (grouping == ProcessGrouping::user) return "user " + render::user_cell(process).text({});
    Ownership whole_job = process.shown_owner();
    whole_job.slurm_step.clear();
    std::string label = render::owner_cell(whole_job).text({});
    if (!label.empty()) return label;
    return whole_job.unknown ? "job unknown" : "no job";
}

void put_in_groups(ProcessListing& list, ProcessGrouping grouping) {
    std::map<std::string, std::vector<ProcessRow>> rows_of;
    for (const ProcessRow& row : list.rows) rows_of[group_label(*row.process, grouping)].push_back(row);
    for (const auto& [label, rows] : rows_of) {
        std::set<const Process*> processes;
        std::set<int> gpus;
        std::uint64_t bytes = 0;
        for (const ProcessRow& row : rows) {
            processes.insert(row.process);
            gpus.insert(row.use->gpu);
            bytes += row.use->own_bytes();
        }
        list.groups.push_back(
            {label, 0, processes.size(), bytes, render::memory_sum_text(rows), {gpus.begin(), gpus.end()}});
    }
    std::ranges::stable_sort(list.groups, std::greater<>(), &ProcessGroup::known_bytes);
    list.rows.clear();
    for (ProcessGroup& group : list.groups) {
        group.first = list.rows.size();
        std::ranges::copy(rows_of[group.label], std::back_inserter(list.rows));
    }
}

} // namespace

ProcessListing list_processes(const LiveData& live, const ViewState& state) {
    if (!live.snapshot) return {};
    std::set<const Gpu*> shown;
    for (const render::Device& device : shown_devices(live, state))
        shown.insert(device.gpus.begin(), device.gpus.end());
    const std::string filter = to_lower(state.filter);
    const std::vector<std::string_view> words = split_words(filter);

    ProcessListing list{process_rows(*live.snapshot)};
    std::erase_if(list.rows, [&](const ProcessRow& row) { return !shown.contains(row.gpu); });
    list.unfiltered = list.rows.size();
    std::erase_if(list.rows, [&](const ProcessRow& row) { return !matches_filter(row, *live.snapshot, words); });
    if (list.rows.empty()) return list;
    put_in_order(list.rows, live, state);
    if (state.grouping != ProcessGrouping::none) put_in_groups(list, state.grouping);

    const auto followed = std::ranges::find_if(list.rows, [&](const ProcessRow& row) {
        return row.use->gpu == state.cursor_gpu && ProcessKey::of(*row.process) == state.cursor_process;
    });
    list.cursor = followed != list.rows.end() ? static_cast<std::size_t>(followed - list.rows.begin())
                                              : std::min(state.cursor_position, list.rows.size() - 1);
    return list;
}

} // namespace gpuward::tui

#include <algorithm>

#include "base/text.hpp"
#include "render/cells.hpp"
#include "render/remarks.hpp"
#include "render/table.hpp"
#include "tui/process_list.hpp"

namespace gpuward::tui {
namespace {

/// A line of the list: a group's heading, or else a row.
struct ListLine {
    const ProcessGroup* group = nullptr;
    std::size_t row = 0;
};

std::vector<ListLine> list_lines(const ProcessListing& list) {
    std::vector<ListLine> lines;
    auto group = list.groups.begin();
    for (std::size_t row = 0; row < list.rows.size(); ++row) {
        if (group != list.groups.end() && group->first == row) lines.push_back({&*group++});
        lines.push_back({nullptr, row});
    }
    return lines;
}

render::Line list_title(const LiveData& live, const ViewState& state, const ProcessListing& list,
                        const Display& display) {
    using render::Tone;
    render::Line title("Processes", Tone::heading);
    const auto next = [&]() -> render::Line& { return title.add(display.glyph(" · ", ", "), Tone::dim); };
    if (!list.rows.empty()) title.add(fmt::format(" {} of {}", list.cursor + 1, list.rows.size()), Tone::dim);
    next().add("by ", Tone::dim).add(order_names[static_cast<std::size_t>(state.order)]);
    if (state.reversed) title.add(" reversed");
    if (state.grouping != ProcessGrouping::none) {
        next().add("grouped by ", Tone::dim).add(grouping_names[static_cast<std::size_t>(state.grouping)]);
    }
    if (!state.filter.empty()) next().add("matching ", Tone::dim).add(state.filter, Tone::caution);
    if (render::visibility_remark(*live.snapshot, live.gpus)) next().add("some may be hidden from you", Tone::dim);
    return ruled(std::move(title), display);
}

render::Line group_line(const ProcessGroup& group) {
    return render::Line(group.label, render::Tone::heading)
        .add(fmt::format(": {}, {} on GPU{} {}", counted(group.processes, "process"), group.memory_text,
                         group.gpus.size() > 1 ? "s" : "", format_number_list(group.gpus)));
}

render::Line load_cell(const ProcessLoad& load) {
    if (load.percent)
        return render::Line(load.is_momentary ? "~" : "", render::Tone::dim).add(render::percent_cell(load.percent));
    return load.percent.reason() == Missing::unread ? render::Line("-", render::Tone::dim)
                                                    : render::missing_cell(load.percent.reason());
}

bool has_rank(const Process& process) {
    return process.rank && *process.rank;
}

std::vector<render::Cell> process_cells(const ProcessRow& row, const LiveData& live, const Display& display) {
    const Process& process = *row.process;
    const auto cpu = live.cpu.percent(process);
    const render::Cell unknown("-", render::Tone::dim);
    return {std::to_string(row.use->gpu),
            render::pid_cell(process),
            render::user_cell(process),
            render::process_name_cell(process),
            render::bytes_cell(row.use->memory_bytes),
            row.gpu->shares_system_memory ? render::bytes_cell(row.use->gtt_bytes) : render::Line(),
            load_cell(live.loads.of(row)),
            cpu ? render::percent_cell(*cpu) : unknown,
            process.resident_bytes ? format_bytes(*process.resident_bytes) : unknown,
            process.age_s ? format_duration(Seconds(*process.age_s)) : unknown,
            has_rank(process) ? std::to_string(**process.rank) : "",
            render::standing_cell(row, *live.snapshot, display.width / 4, display),
            render::Cell(process.command.value_or(""), render::Tone::dim)};
}

} // namespace

ScreenFrame process_panel(const LiveData& live, const ViewState& state, const ProcessListing& list, std::size_t height,
                          const Display& display) {
    ScreenFrame panel{{list_title(live, state, list, display)}};
    if (list.rows.empty()) {
        panel.lines.emplace_back(state.filter.empty() ? "none" : "none match; Esc clears the filter",
                                 render::Tone::dim);
    }
    if (list.rows.empty() || height < 3) return panel;

    const std::vector<ListLine> lines = list_lines(list);
    const auto is_cursor = [&](const ListLine& line) { return line.group == nullptr && line.row == list.cursor; };
    const auto cursor = static_cast<std::size_t>(std::ranges::find_if(lines, is_cursor) - lines.begin());
    const std::size_t room = std::min(height - 2, lines.size());
    const std::size_t first = std::min(cursor - std::min(cursor, room / 2), lines.size() - room);

    const bool with_gtt = std::ranges::any_of(live.snapshot->gpus, &Gpu::shares_system_memory);
    const bool with_ranks = std::ranges::any_of(live.snapshot->processes, has_rank);
    // Spaces in the headings keep the columns still while the figures change.
    render::Table table({{"GPU", true},
                         {"PID", true},
                         {"USER", false, 8},
                         {"NAME", false, 9},
                         {"  MEMORY", true},
                         {with_gtt ? "GTT" : "", true},
                         {"LOAD", true, 0, 2},
                         {" CPU", true, 0, 4},
                         {"RSS", true, 0, 6},
                         {"AGE", true, 0, 5},
                         {with_ranks ? "RANK" : "", true, 0, 3},
                         {"OWNER", false, 0, 1},
                         {"COMMAND", false, 20, 7}});
    for (const ListLine& line : std::span(lines).subspan(first, room)) {
        table.add_row(line.group != nullptr ? std::vector{render::Cell::running_on(group_line(*line.group))}
                                            : process_cells(list.rows[line.row], live, display));
    }
    std::ranges::move(table.lines(display), std::back_inserter(panel.lines));
    panel.highlighted = 2 + cursor - first;
    return panel;
}

} // namespace gpuward::tui

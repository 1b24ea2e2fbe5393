#include <algorithm>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "base/times.hpp"
#include "render/cells.hpp"
#include "render/history_views.hpp"
#include "render/table.hpp"

namespace gpuward::render {
namespace {

constexpr std::size_t most_listed = 20;
constexpr std::size_t most_gaps_named = 3;

/// "0-3", or the ids of those that have no number now.
std::string numbers_of(const std::vector<std::string>& ids, const std::vector<NamedGpu>& gpus) {
    std::vector<int> indexes;
    std::vector<std::string> words;
    // A device's fault names all its partitions, of which the view may be about only some.
    const auto is_shown = [&](const std::string& id) { return std::ranges::count(gpus, id, &NamedGpu::id) > 0; };
    const bool has_any_shown = std::ranges::any_of(ids, is_shown);
    for (const std::string& id : ids) {
        const auto gpu = std::ranges::find(gpus, id, &NamedGpu::id);
        if (gpu != gpus.end() && gpu->index) {
            indexes.push_back(*gpu->index);
        } else if (gpu != gpus.end() || !has_any_shown) {
            words.push_back(id);
        }
    }
    if (!indexes.empty()) words.insert(words.begin(), format_number_list(indexes));
    return join(words, ",");
}

void add_section(std::vector<Line>& lines, std::vector<Line> section) {
    if (!section.empty()) lines.emplace_back();
    std::ranges::move(section, std::back_inserter(lines));
}

std::vector<Line> after_note_of_earlier(std::vector<Line> lines, std::size_t left_out, std::string_view noun) {
    if (left_out > 0)
        lines.emplace_back(fmt::format("And {}; narrow the question, or use --csv or --json.",
                                       counted(left_out, fmt::format("earlier {}", noun))),
                           Tone::dim);
    return lines;
}

std::vector<Line> gap_lines(const HistoryReport& report, const Display& display) {
    const auto& gaps = report.gaps;
    if (gaps.empty()) return {};
    const auto is_of_all = [&](const Gap& gap) { return gap.ids.size() == report.gpus.size(); };
    std::string text;
    if (gaps.size() == 1 && is_of_all(gaps[0]) && gaps[0].start == report.since && gaps[0].end == report.until) {
        text = "No monitor was recording then, so who used the GPUs is not known. `gpuward monitor` records that.";
    } else {
        std::vector<Gap> longest = gaps;
        std::ranges::stable_sort(longest, std::greater(), [](const Gap& gap) { return gap.end - gap.start; });
        longest.resize(std::min(longest.size(), most_gaps_named));
        std::ranges::sort(longest, {}, &Gap::start);
        text = "Not recorded: " +
               join(mapped(longest,
                           [&](const Gap& gap) {
                               const std::string which =
                                   is_of_all(gap) ? "" : "GPU " + numbers_of(gap.ids, report.gpus) + " ";
                               return fmt::format("{}for {} from {}", which, format_duration(gap.end - gap.start),
                                                  day_and_time(gap.start));
                           }),
                    "; ");
        text += gaps.size() > longest.size()
                    ? fmt::format("; and {}.", counted(gaps.size() - longest.size(), "shorter gap"))
                    : ".";
    }
    return wrapped({}, text, Tone::caution, display);
}

std::vector<Line> total_lines(const HistoryReport& report, const Display& display) {
    const bool by_user = report.totals_by == "user";
    Table table({{by_user ? "USER" : "HOLDER", false, 12},
                 {"GPU-HOURS", true},
                 {"ALLOCATED", true},
                 {"IDLE", true},
                 {"ENERGY", true}});
    bool has_partial = false;
    for (const UseTotal& total : report.totals) {
        const bool is_partial = total.unmeasured_gpu_seconds > 0.01 * total.gpu_seconds.value_or(0);
        const auto figure = [&](const Reading<double>& reading, const auto& format) {
            has_partial |= reading && is_partial;
            return reading ? Cell((is_partial ? ">" : "") + format(*reading)) : Cell("-", Tone::dim);
        };
        table.add_row(
            {total.holder.describe(), total.gpu_seconds ? Cell(format_hours(*total.gpu_seconds)) : Cell("-", Tone::dim),
             total.allocated_gpu_seconds > 0 ? Cell(format_hours(total.allocated_gpu_seconds)) : Cell("-", Tone::dim),
             figure(total.idle_gpu_seconds, format_hours), figure(total.energy_j, format_energy)});
    }
    if (table.empty()) return {Line("Nobody is on record for that time.")};
    std::vector<Line> lines = table.lines(display);
    lines.emplace_back("IDLE is GPU-hours held or allocated with no work.", Tone::dim);
    if (has_partial) lines.emplace_back("> marks a figure that leaves out time on a shared GPU.", Tone::dim);
    return lines;
}

std::vector<Line> board_lines(const HistoryReport& report, const Display& display) {
    Table table({{"GPU", true}, {"BOARD"}, {"SLOT"}, {"INCIDENTS", true}, {"STILL COUNTED", true}, {""}});
    for (const BoardRecord& board : report.boards) {
        const std::size_t incidents = board.incidents_in_period;
        const std::string state = state_of(board);
        table.add_row({board.indexes.empty() ? "-" : format_number_list(board.indexes),
                       board.serial.empty() ? board.uuid : board.serial, board.slot,
                       Cell(std::to_string(incidents), incidents > 0 ? Tone::caution : Tone::plain),
                       std::to_string(board.incidents.size()), Cell(state, tone_of_state(state))});
    }
    return table.empty() ? std::vector<Line>() : table.lines(display);
}

} // namespace

Line verdict_mark(Verdict verdict) {
    const bool is_a_problem = verdict > Verdict::pass;
    return Line(verdict == Verdict::fail ? "FAIL  " : is_a_problem ? "warn  " : "      ", verdict_tone(verdict));
}

std::string state_of(const Board& board) {
    if (board.is_lost) return "lost";
    if (!board.is_expected) return "removed";
    const auto failure = std::ranges::find_if(board.selftests, &SelftestRecord::stands);
    return failure == board.selftests.end() ? "" : "failed " + failure->check;
}

Tone tone_of_state(std::string_view state) {
    return state == "removed" ? Tone::dim : Tone::bad;
}

std::string day_and_time(WallTime time) {
    return format_local_time(time, "%a %d %b %H:%M");
}

std::vector<Line> holder_lines(const std::vector<Tenancy>& holders, const std::vector<NamedGpu>& gpus, std::size_t most,
                               const Display& display) {
    Table table({{"GPU", true},
                 {"HOLDER", false, 14},
                 {"USER", false, 8},
                 {"FROM"},
                 {"FOR", true},
                 {"PEAK MEMORY", true, 0, 1}});
    const std::size_t first = holders.size() - std::min(holders.size(), most);
    for (const Tenancy& one : std::span(holders).subspan(first)) {
        const bool is_a_login = one.holder().kind == WorkloadKind::none;
        table.add_row(
            {numbers_of(one.ids, gpus),
             is_a_login ? Cell(one.is_allocation ? "lease" : "no job", Tone::dim) : Cell(owner_cell(one.owner)),
             join(one.users, ","), day_and_time(one.start),
             format_duration(one.end - one.start) + (one.is_open ? "+" : " "),
             one.is_allocation ? Cell("allocated", Tone::caution) : Cell(bytes_cell(one.peak_memory_bytes))});
    }
    return table.empty() ? std::vector<Line>() : after_note_of_earlier(table.lines(display), first, "holder");
}

std::vector<Line> event_lines(const std::vector<PastEvent>& events, const std::vector<NamedGpu>& gpus, std::size_t most,
                              const Display& display) {
    std::vector<Line> lines;
    const std::size_t first = events.size() - std::min(events.size(), most);
    const bool spans_years = !events.empty() && events.back().time - events[first].time > std::chrono::days(180);
    for (const PastEvent& event : std::span(events).subspan(first)) {
        Line lead(format_local_time(event.time, spans_years ? "%Y-%m-%d %H:%M  " : "%a %d %b %H:%M  "), Tone::dim);
        lead.add(verdict_mark(event.verdict));
        std::string text = event.ids.empty() || event.message.starts_with(event.ids.front())
                               ? event.message
                               : fmt::format("GPU {}: {}", numbers_of(event.ids, gpus), event.message);
        if (event.count > 1) text += fmt::format(", {} times", event.count);
        if (!event.holder.name.empty()) text += fmt::format(" ({})", event.holder.describe());
        std::ranges::move(message_lines(lead, text, display), std::back_inserter(lines));
    }
    return after_note_of_earlier(std::move(lines), first, "event");
}

std::string history_text(const HistoryReport& report, const Display& display) {
    const bool is_a_moment = report.since == report.until;
    const char* pattern =
        report.until - report.since < std::chrono::minutes(20) ? "%a %d %b %Y %H:%M:%S" : "%a %d %b %Y %H:%M";
    const std::string period =
        is_a_moment ? "at " + format_local_time(report.since, pattern)
                    : format_local_time(report.since, pattern) + " to " + format_local_time(report.until, pattern);
    std::vector<Line> lines = wrapped({},
                                      fmt::format("{}{}, {} {}", report.host, report.simulated ? " (simulated)" : "",
                                                  period, format_local_time(report.until, "%Z")),
                                      Tone::heading, display);
    if (report.is_of_faults) {
        add_section(lines, board_lines(report, display));
        add_section(lines, report.events.empty() ? std::vector{Line("No fault is on record.")}
                                                 : event_lines(report.events, report.gpus, SIZE_MAX, display));
        return text_of(lines, display);
    }
    if (!report.totals_by.empty()) {
        add_section(lines, total_lines(report, display));
    } else {
        const bool is_of_nobody = report.is_of_one_holder && report.holders.empty();
        if (!is_a_moment && !report.gpus.empty() && !is_of_nobody) add_section(lines, timeline_lines(report, display));
        const std::size_t most = is_a_moment || report.is_of_one_holder ? SIZE_MAX : most_listed;
        add_section(lines, holder_lines(report.holders, report.gpus, most, display));
        if (is_of_nobody || (report.holders.empty() && report.gaps.empty()))
            add_section(lines, {Line(report.is_of_one_holder ? "No such user or job is on record for that time."
                                                             : "Nobody held a GPU.")});
        add_section(lines, event_lines(report.events, report.gpus, most, display));
    }
    add_section(lines, gap_lines(report, display));
    return text_of(lines, display);
}

} // namespace gpuward::render

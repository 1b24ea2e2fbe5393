#include "tui/frame.hpp"

#include <algorithm>

#include "base/times.hpp"
#include "render/cells.hpp"
#include "tui/chart.hpp"
#include "tui/gpu_panel.hpp"
#include "tui/node_lines.hpp"
#include "tui/pages.hpp"
#include "tui/process_list.hpp"

namespace gpuward::tui {
namespace {

constexpr std::size_t least_list_height = 5;

struct KeyHint {
    std::string_view key, meaning;
};

std::size_t room_left(std::size_t room, std::size_t taken) {
    return room - std::min(room, taken);
}

/// Appends the hints that fit, in order.
render::Line key_hints(render::Line line, std::initializer_list<KeyHint> hints, const Display& display) {
    for (const auto& [key, meaning] : hints) {
        const auto hint =
            render::Line(line.width() > 0 ? "  " : "").add(key, render::Tone::accent).add(" ").add(meaning);
        if (line.width() + hint.width() <= display.width) line.add(hint);
    }
    return line;
}

render::Line signal_question(const ViewState& state, const Display& display) {
    const Process& process = *state.chosen.process;
    const render::Line answers = key_hints({}, {{"y", "yes"}, {"n", "no"}, {"Tab", "other signal"}}, display);
    render::Line question(fmt::format("Send {} to {} (", signal_choices[state.signal].name, render::pid_text(process)),
                          render::Tone::bad);
    question.add(render::user_cell(process))
        .add(", ")
        .add(render::process_name_cell(process))
        .add(")?", render::Tone::bad);
    constexpr std::size_t shortest_question = 24;
    return question.cut_to(std::max(shortest_question, room_left(display.width, answers.width() + 2)), display)
        .add("  ")
        .add(answers);
}

render::Line bottom_line(const ViewState& state, const Display& display) {
    switch (state.mode) {
    case Mode::list: break;
    case Mode::confirm: return signal_question(state, display);
    case Mode::filter:
        return key_hints(
            render::Line("Filter: ", render::Tone::heading).add(state.filter).add("_", render::Tone::accent),
            {{"Enter", "keep"}, {"Esc", "clear"}}, display);
    case Mode::details:
        return key_hints({}, {{"q", "quit"}, {"Esc", "back"}, {"Up/Down", "scroll"}, {"k", "signal"}}, display);
    case Mode::findings:
    case Mode::help: return key_hints({}, {{"q", "quit"}, {"Esc", "back"}, {"Up/Down", "scroll"}}, display);
    }
    return key_hints({},
                     {{"q", "quit"},
                      {"?", "help"},
                      {display.glyph("←→", "<>"), "GPU"},
                      {"Enter", "details"},
                      {"s", "sort"},
                      {"/", "filter"},
                      {"g", "group"},
                      {"k", "signal"},
                      {"f", "findings"},
                      {"t", "time span"},
                      {"r", "reverse"},
                      {"+-", "interval"},
                      {"Space", "pause"}},
                     display);
}

render::Line condition_of(const LiveData& live, const ViewState& state) {
    using render::Tone;
    const std::string age = format_duration(live.age) + " old";
    if (state.paused) return render::Line("paused, " + age, Tone::caution);
    if (live.is_late()) return render::Line("no new sample, " + age, Tone::bad);
    if (!live.findings) return render::Line("checking...", Tone::dim);
    const Verdict verdict = overall_verdict(*live.findings);
    return render::Line("checks ", Tone::dim).add(name_of(verdict), render::verdict_tone(verdict));
}

render::Line top_line(const LiveData& live, const ViewState& state, Display display) {
    if (!live.snapshot) return render::Line(live.failure.empty() ? "Reading the GPUs..." : live.failure);
    const render::Line condition = condition_of(live, state);
    display.width = room_left(display.width, condition.width() + 1);
    render::Line line = render::headline(*live.snapshot, render::devices_of(*live.snapshot, live.gpus), display);
    const std::string pace = fmt::format("every {:g} s ", live.interval.count());
    if (line.width() + pace.size() + 2 <= display.width)
        line.pad_to(display.width - pace.size()).add(pace, render::Tone::dim);
    return line.pad_to(display.width + 1).add(condition);
}

/// What leads the list of free GPUs where that is not of the present.
render::Line age_lead(const LiveData& live, const ViewState& state) {
    if (live.captured)
        return render::Line(format_local_time(*live.captured, "captured %F %H:%M: "), render::Tone::caution);
    if (!state.paused && !live.is_late()) return {};
    return render::Line(format_duration(live.age) + " ago: ", state.paused ? render::Tone::caution : render::Tone::bad);
}

/// Figures that are late lose their colours, so that no glance takes them for current.
void fade(ScreenLines& lines) {
    for (render::Line& line : lines) line = render::Line(line.text({}), render::Tone::dim);
}

/// GPUs and problems come first. Charts take what the list can spare.
ScreenFrame overview(const LiveData& live, const ViewState& state, std::size_t height, const Display& display) {
    const std::vector<render::Device> devices = shown_devices(live, state);
    const ProcessListing list = list_processes(live, state);
    const ChartPeriod period = chart_period(live, state);
    const ScreenLines occupancy = occupancy_lines(live, age_lead(live, state), display);
    const ScreenLines details = devices.size() == 1 ? device_details(devices.front(), display) : ScreenLines();
    const std::size_t shared = room_left(height, 1 + occupancy.size() + details.size());

    const std::size_t usual_problems = std::max<std::size_t>(2, height / 7);
    ScreenLines problems = problem_lines(live, usual_problems, display);
    const std::size_t for_gpus = std::max<std::size_t>(2, room_left(shared, problems.size() + least_list_height));
    ScreenLines rows = gpu_rows(live, devices, std::nullopt, for_gpus, display);
    const std::size_t left = room_left(shared, rows.size() + problems.size());
    // The filter leaves this as it is, so that the charts keep their size while one is typed.
    const std::size_t whole_list = std::max(least_list_height, 2 + list.unfiltered + list.groups.size());
    const std::size_t for_list = std::min(whole_list, std::max(least_list_height + 1, left * 11 / 20));
    ScreenLines charts = gpu_charts(live, devices, period, room_left(left, for_list), display);
    if (charts.empty()) {
        rows = gpu_rows(live, devices, period, for_gpus, display);
        problems =
            problem_lines(live, std::max(usual_problems, problems.size() + room_left(left, whole_list)), display);
    }

    ScreenFrame frame;
    const auto add = [&](ScreenLines lines, bool fades = true) {
        if (fades && live.is_late() && !state.paused) fade(lines);
        std::ranges::move(lines, std::back_inserter(frame.lines));
    };
    add({host_line(live, display)});
    add(std::move(rows));
    add(details);
    add(occupancy, false);
    add(std::move(problems), false);
    add(std::move(charts));
    ScreenFrame panel = process_panel(live, state, list, room_left(height, frame.lines.size()), display);
    if (panel.highlighted) frame.highlighted = frame.lines.size() + *panel.highlighted;
    add(std::move(panel.lines));
    return frame;
}

void cover_bottom(ScreenFrame& frame, ScreenLines lines) {
    lines.resize(std::min(lines.size(), frame.lines.size()));
    const std::size_t first = frame.lines.size() - lines.size();
    std::ranges::move(lines, frame.lines.begin() + static_cast<std::ptrdiff_t>(first));
    if (frame.highlighted >= first) frame.highlighted.reset();
}

ScreenFrame page(const LiveData& live, const ViewState& state, std::size_t height, const Display& display) {
    ScreenLines lines = page_lines(live, state, display);
    const auto scroll = static_cast<std::ptrdiff_t>(std::min(state.page_scroll, room_left(lines.size(), height)));
    lines.erase(lines.begin(), lines.begin() + scroll);
    return {std::move(lines)};
}

} // namespace

render::Line ruled(render::Line title, const Display& display) {
    std::string rule = " ";
    for (std::size_t width = title.width() + 1; width < display.width; ++width) rule += display.glyph("─", "-");
    return title.add(rule, render::Tone::dim);
}

ScreenFrame compose(const LiveData& live, const ViewState& state, const Screen& screen) {
    const Display& display = screen.display;
    const std::size_t body_height = room_left(screen.height, 2);
    ScreenFrame frame;
    if (is_page(state.mode)) {
        frame = page(live, state, body_height, display);
    } else if (live.snapshot) {
        frame = overview(live, state, body_height, display);
    }
    frame.highlighted =
        frame.highlighted && *frame.highlighted < body_height ? std::optional(*frame.highlighted + 1) : std::nullopt;
    frame.lines.resize(body_height);
    frame.lines.insert(frame.lines.begin(), top_line(live, state, display));
    frame.lines.push_back(bottom_line(state, display));
    frame.lines.resize(screen.height);
    if (state.notice) cover_bottom(frame, render::wrapped({}, state.notice->text, state.notice->tone, display));
    for (render::Line& line : frame.lines) line.cut_to(display.width, display);
    return frame;
}

} // namespace gpuward::tui

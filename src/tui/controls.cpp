#include "tui/controls.hpp"

#include <algorithm>

#include "render/devices.hpp"
#include "tui/chart.hpp"
#include "tui/pages.hpp"
#include "tui/process_list.hpp"

namespace gpuward::tui {
namespace {

constexpr std::size_t longest_filter = 200;

/// Where a movement key leads from `position`, within 0 to `last`.
std::optional<std::size_t> moved(const KeyPress& key, std::size_t position, std::size_t last, const Screen& screen) {
    const std::size_t leap = std::max<std::size_t>(1, screen.height / 2);
    position = std::min(position, last);
    switch (key.kind) {
    case KeyKind::up: return position - std::min<std::size_t>(position, 1);
    case KeyKind::down: return std::min(position + 1, last);
    case KeyKind::page_up: return position - std::min(position, leap);
    case KeyKind::page_down: return std::min(position + leap, last);
    case KeyKind::home: return 0;
    case KeyKind::end: return last;
    default: return std::nullopt;
    }
}

template <class Choice>
void cycle(Choice& choice, std::size_t count, bool forward = true) {
    choice = static_cast<Choice>((static_cast<std::size_t>(choice) + (forward ? 1 : count - 1)) % count);
}

void rewind(ViewState& state) {
    state.cursor_process.reset();
    state.cursor_position = 0;
}

void step_focus(ViewState& state, const LiveData& live, bool forward) {
    if (!live.snapshot) return;
    std::vector<std::string> ids{""};
    for (const render::Device& device : render::devices_of(*live.snapshot, live.gpus))
        ids.push_back(device.lead().device_id());
    std::size_t position = static_cast<std::size_t>(std::ranges::find(ids, state.focus) - ids.begin()) % ids.size();
    cycle(position, ids.size(), forward);
    state.focus = ids[position];
    rewind(state);
}

void step_span(ViewState& state, const LiveData& live, bool longer) {
    state.span = next_step(span_steps, chart_period(live, state).span, longer);
    state.notice = Notice{fmt::format("The charts show the last {}.", span_text(*state.span))};
}

void open_page(ViewState& state, Mode mode) {
    state.mode = mode;
    state.page_scroll = 0;
}

void ask_to_signal(ViewState& state) {
    state.mode = Mode::confirm;
    state.signal = 0;
}

/// Keys that act on the row under the cursor, or move it.
Effect press_on_row(const KeyPress& key, ViewState& state, const LiveData& live, const Screen& screen) {
    const ProcessListing list = list_processes(live, state);
    if (list.rows.empty()) return Effect::none;
    const auto target = moved(key, list.cursor, list.rows.size() - 1, screen);
    if (!target && !key.is(KeyKind::enter) && !key.is("k")) return Effect::none;
    state.cursor_position = target.value_or(list.cursor);
    const ProcessRow& row = list.rows[state.cursor_position];
    state.cursor_process = ProcessKey::of(*row.process);
    state.cursor_gpu = row.use->gpu;
    if (target) return Effect::none;

    state.chosen = {live.snapshot, row.process};
    if (key.is("k")) {
        ask_to_signal(state);
        return Effect::none;
    }
    open_page(state, Mode::details);
    state.visibility.reset();
    return Effect::read_visibility;
}

Effect press_in_list(const KeyPress& key, ViewState& state, const LiveData& live, const Screen& screen) {
    if (key.is(KeyKind::left) || key.is("<")) step_focus(state, live, false);
    if (key.is(KeyKind::right) || key.is(">")) step_focus(state, live, true);
    if (key.is("s") || key.is("S")) {
        cycle(state.order, order_names.size(), key.is("s"));
        state.reversed = false;
    }
    if (key.is("r")) state.reversed = !state.reversed;
    if (key.is("g")) cycle(state.grouping, grouping_names.size());
    if (key.is("s") || key.is("S") || key.is("r") || key.is("g")) rewind(state);
    if (key.is("t") || key.is("T")) step_span(state, live, key.is("t"));
    if (key.is("/")) state.mode = Mode::filter;
    if (key.is(KeyKind::escape)) state.filter = state.focus = "";
    return press_on_row(key, state, live, screen);
}

void press_in_page(const KeyPress& key, ViewState& state, const LiveData& live, const Screen& screen) {
    const std::size_t length = page_lines(live, state, screen.display).size() + 2;
    const std::size_t last = length - std::min(length, screen.height);
    state.page_scroll = moved(key, state.page_scroll, last, screen).value_or(state.page_scroll);
    if (key.is("k") && state.mode == Mode::details) ask_to_signal(state);
    if (key.is(KeyKind::escape) || key.is(KeyKind::enter) || key.is(KeyKind::left)) state.mode = Mode::list;
}

void press_in_filter(const KeyPress& key, ViewState& state) {
    if (state.filter.size() < longest_filter) state.filter += key.text;
    if (key.is(KeyKind::erase) && !state.filter.empty()) {
        while (state.filter.size() > 1 && (state.filter.back() & 0xC0) == 0x80) state.filter.pop_back();
        state.filter.pop_back();
    }
    if (key.is(KeyKind::escape)) state.filter.clear();
    if (key.is(KeyKind::escape) || key.is(KeyKind::enter)) state.mode = Mode::list;
    rewind(state);
}

/// Only "y" sends it. Any other key but Tab cancels.
Effect press_in_question(const KeyPress& key, ViewState& state) {
    if (key.is(KeyKind::tab)) {
        cycle(state.signal, signal_choices.size());
        return Effect::none;
    }
    state.mode = Mode::list;
    const bool confirmed = key.is("y") || key.is("Y");
    state.notice = Notice{confirmed ? "Sending..." : "Nothing was sent."};
    return confirmed ? Effect::send_signal : Effect::none;
}

} // namespace

Seconds next_step(std::span<const double> steps, Seconds current, bool longer) {
    const auto step =
        longer ? std::ranges::upper_bound(steps, current.count()) : std::ranges::lower_bound(steps, current.count());
    if (step == (longer ? steps.end() : steps.begin())) return current;
    return Seconds(longer ? *step : *(step - 1));
}

Effect press(const KeyPress& key, ViewState& state, const LiveData& live, const Screen& screen) {
    state.notice.reset();
    if (state.mode == Mode::confirm) return press_in_question(key, state);
    if (state.mode == Mode::filter) {
        press_in_filter(key, state);
        return Effect::none;
    }
    if (key.is("q") || key.is("Q")) return Effect::quit;
    if (key.is("+") || key.is("=")) return Effect::slower;
    if (key.is("-")) return Effect::faster;
    if (key.is(" ")) state.paused = !state.paused;
    if (key.is("f") || key.is("?") || key.is("h")) {
        const Mode page = key.is("f") ? Mode::findings : Mode::help;
        open_page(state, state.mode == page ? Mode::list : page);
        return Effect::none;
    }
    if (!is_page(state.mode)) return press_in_list(key, state, live, screen);
    press_in_page(key, state, live, screen);
    return Effect::none;
}

} // namespace gpuward::tui

#pragma once

#include "tui/state.hpp"

namespace gpuward::tui {

enum class KeyKind : std::uint8_t {
    text,
    up,
    down,
    left,
    right,
    page_up,
    page_down,
    home,
    end,
    enter,
    escape,
    tab,
    erase
};

struct KeyPress {
    KeyKind kind = KeyKind::text;
    std::string text; // one character

    bool is(KeyKind wanted) const { return kind == wanted; }
    bool is(std::string_view wanted) const { return text == wanted; }
};

/// What a key asks for beyond a change of the view. The last two concern ViewState::chosen.
enum class Effect : std::uint8_t { none, quit, slower, faster, read_visibility, send_signal };

/// The neighbour of `current` among ascending seconds, or itself where it has none.
Seconds next_step(std::span<const double> steps, Seconds current, bool longer);

Effect press(const KeyPress& key, ViewState& state, const LiveData& live, const Screen& screen);

} // namespace gpuward::tui

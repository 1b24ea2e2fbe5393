#pragma once

#include <memory>
#include <optional>

#include "base/result.hpp"
#include "tui/controls.hpp"
#include "tui/frame.hpp"

namespace gpuward::tui {

/// The terminal in full-screen mode, until this object ends or the program crashes. There is one at a time.
class Terminal {
public:
    static Result<std::unique_ptr<Terminal>> open(bool color);
    Terminal(const Terminal&) = delete;
    Terminal& operator=(const Terminal&) = delete;
    ~Terminal();

    Screen screen() const;
    void draw(const ScreenFrame& frame) const;
    /// Never waits.
    std::optional<KeyPress> next_key() const;
    void follow_resize() const;
    /// Hands the terminal back, stops the program, and takes it again when the program is continued.
    void suspend() const;

private:
    Terminal(bool color, bool unicode) : color_(color), unicode_(unicode) {}

    bool color_;
    bool unicode_;
};

} // namespace gpuward::tui

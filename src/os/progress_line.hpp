#pragma once

#include <optional>
#include <string_view>

#include "base/units.hpp"

namespace gpuward::os {

/// On standard error: one line that is redrawn on a terminal, and a line now and then in a log.
class ProgressLine {
public:
    ProgressLine();
    ProgressLine(const ProgressLine&) = delete;
    ProgressLine& operator=(const ProgressLine&) = delete;
    ~ProgressLine();

    /// A `milestone` is always logged.
    void show(std::string_view text, std::optional<Seconds> time_left, bool milestone = false);
    /// Makes room on a terminal for other output.
    void erase();

private:
    bool terminal_;
    bool drawn_ = false;
    Deadline next_;
};

} // namespace gpuward::os

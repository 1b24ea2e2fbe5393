#include "os/progress_line.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/safe_text.hpp"
#include "os/files.hpp"
#include "os/terminal.hpp"

namespace gpuward::os {
namespace {

constexpr Seconds redraw_interval{0.2};
constexpr Seconds log_interval{30};
constexpr std::string_view erase_line = "\r\x1b[K";

} // namespace

ProgressLine::ProgressLine()
    : terminal_(::isatty(STDERR_FILENO) == 1), next_(deadline_after(terminal_ ? redraw_interval : log_interval)) {}

ProgressLine::~ProgressLine() {
    erase();
}

void ProgressLine::erase() {
    if (std::exchange(drawn_, false)) print_error(erase_line);
}

void ProgressLine::show(std::string_view text, std::optional<Seconds> time_left, bool milestone) {
    if (!milestone && Clock::now() < next_) return;
    next_ = deadline_after(terminal_ ? redraw_interval : log_interval);
    std::string line(text);
    if (time_left) line += fmt::format(", about {} left", format_duration(std::max(*time_left, Seconds{1})));
    if (!terminal_) return tell(line);
    const std::size_t width = display_of(STDERR_FILENO, false).width;
    print_error(fmt::format("{}{}", erase_line, fit_width(line, width - 1)));
    drawn_ = true;
}

} // namespace gpuward::os

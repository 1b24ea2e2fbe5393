#include "os/terminal.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "base/environment.hpp"
#include "base/text.hpp"

namespace gpuward::os {
namespace {

constexpr std::uint64_t widest_display = 10'000;

bool locale_is_utf8() {
    for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
        const std::string locale = to_lower(own_variable(name).value_or(""));
        if (!locale.empty()) return contains(locale, "utf-8") || contains(locale, "utf8");
    }
    return false;
}

} // namespace

Display display_of(int fd, bool color) {
    Display display{.color = color, .terminal = ::isatty(fd) == 1};
    display.unicode = display.terminal && locale_is_utf8();
    winsize size{};
    if (display.terminal && ::ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
        display.width = size.ws_col;
    } else if (const auto columns = parse_unsigned(own_variable("COLUMNS").value_or("")); columns && *columns > 0) {
        display.width = std::min(*columns, widest_display);
    }
    return display;
}

} // namespace gpuward::os

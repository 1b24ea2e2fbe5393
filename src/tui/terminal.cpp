#include "tui/terminal.hpp"

#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <climits>
#include <clocale>
#include <csignal>
#include <cwchar>

#include "base/environment.hpp"
#include "base/safe_text.hpp"

#define NCURSES_NOMACROS 1
#define NCURSES_WIDECHAR 1
#include <curses.h>

#include "os/terminal.hpp"

namespace gpuward::tui {
namespace {

using render::Tone;

constexpr std::array crash_signals{SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};
constexpr int escape_delay_ms = 25;

/// All that a signal handler needs to give the terminal back, since curses cannot be called there.
struct Restoration {
    termios modes;
    std::array<std::string_view, 4> sequences;
} restoration;

void restore_after_crash(int signal) {
    for (const std::string_view sequence : restoration.sequences) {
        if (::write(STDOUT_FILENO, sequence.data(), sequence.size()) < 0) break;
    }
    ::tcsetattr(STDIN_FILENO, TCSANOW, &restoration.modes);
    ::signal(signal, SIG_DFL);
    ::raise(signal);
}

std::string_view capability(const char* name) {
    const char* sequence = ::tigetstr(name);
    return sequence != nullptr ? sequence : "";
}

/// Curses writes UTF-8 only under such a locale, and the one that ssh brought along may not be installed here.
bool set_utf8_locale() {
    return std::setlocale(LC_CTYPE, "") != nullptr || std::setlocale(LC_CTYPE, "C.UTF-8") != nullptr;
}

bool start_curses() {
    // Unless it finds a handler, curses ignores SIGTSTP while it draws, and a Ctrl-Z that comes just then is lost.
    ::signal(SIGTSTP, [](int) {});
    // A terminal that this node has no description of is nearly always like xterm.
    for (const char* type : {static_cast<const char*>(nullptr), "xterm-256color", "xterm", "vt100"}) {
        if (::newterm(type, stdout, stdin) != nullptr) return true;
    }
    return false;
}

void define_colors() {
    struct Shade {
        Tone tone;
        short basic, middle; // the second is as readable on white as on black
    };
    ::start_color();
    const short background = ::use_default_colors() == OK ? -1 : COLOR_BLACK;
    for (const Shade shade : {Shade{Tone::good, COLOR_GREEN, 34}, Shade{Tone::caution, COLOR_YELLOW, 172},
                              Shade{Tone::bad, COLOR_RED, 196}, Shade{Tone::accent, COLOR_CYAN, 32}}) {
        ::init_pair(static_cast<short>(shade.tone), COLORS >= 256 ? shade.middle : shade.basic, background);
    }
}

int attributes_of(Tone tone, bool color) {
    if (tone == Tone::plain) return A_NORMAL;
    if (tone == Tone::heading) return A_BOLD;
    if (tone == Tone::dim) return A_DIM;
    const int emphasis = tone == Tone::bad ? A_BOLD : A_NORMAL;
    return color ? emphasis | ::COLOR_PAIR(static_cast<int>(tone)) : emphasis;
}

/// Replaces each character that is not ASCII with a "?" for each of its columns.
std::string in_ascii(std::string_view text) {
    std::string ascii;
    for (std::size_t start = 0, end = 0; start < text.size(); start = end) {
        for (end = start + 1; end < text.size() && (text[end] & 0xC0) == 0x80;) ++end;
        const std::string_view character = text.substr(start, end - start);
        ascii += character.size() == 1 ? std::string(character) : std::string(display_width(character), '?');
    }
    return ascii;
}

std::optional<KeyKind> kind_of_function_key(wint_t code) {
    switch (code) {
    case KEY_UP: return KeyKind::up;
    case KEY_DOWN: return KeyKind::down;
    case KEY_LEFT: return KeyKind::left;
    case KEY_RIGHT: return KeyKind::right;
    case KEY_PPAGE: return KeyKind::page_up;
    case KEY_NPAGE: return KeyKind::page_down;
    case KEY_HOME: return KeyKind::home;
    case KEY_END: return KeyKind::end;
    case KEY_ENTER: return KeyKind::enter;
    case KEY_BACKSPACE: return KeyKind::erase;
    default: return std::nullopt;
    }
}

std::optional<KeyPress> key_of_character(wint_t code) {
    if (code == '\n' || code == '\r') return KeyPress{KeyKind::enter};
    if (code == '\t') return KeyPress{KeyKind::tab};
    if (code == '\x1b') return KeyPress{KeyKind::escape};
    if (code == '\b' || code == '\x7f') return KeyPress{KeyKind::erase};
    if (code == '\f') ::clearok(curscr, TRUE);
    std::array<char, MB_LEN_MAX> bytes{};
    std::mbstate_t shift{};
    const std::size_t size = std::wcrtomb(bytes.data(), static_cast<wchar_t>(code), &shift);
    if (code < ' ' || size > bytes.size()) return std::nullopt;
    return KeyPress{KeyKind::text, std::string(bytes.data(), size)};
}

} // namespace

Result<std::unique_ptr<Terminal>> Terminal::open(bool color) {
    if (::isatty(STDOUT_FILENO) != 1 || ::tcgetattr(STDIN_FILENO, &restoration.modes) != 0 ||
        own_variable("TERM") == "dumb") {
        return fail("top needs a terminal; without one, use `gpuward status` or `gpuward query FIELDS --loop 1`");
    }
    const bool unicode = os::display_of(STDOUT_FILENO, color).unicode && set_utf8_locale();
    if (!start_curses()) return fail("this machine has no description of your terminal; install its terminfo files");
    restoration.sequences = {capability("sgr0"), capability("cnorm"), capability("rmkx"), capability("rmcup")};
    for (const int signal : crash_signals) ::signal(signal, restore_after_crash);
    ::cbreak();
    ::noecho();
    ::keypad(stdscr, TRUE);
    ::nodelay(stdscr, TRUE);
    ::set_escdelay(escape_delay_ms);
    ::curs_set(0);
    color = color && ::has_colors();
    if (color) define_colors();
    std::unique_ptr<Terminal> terminal(new Terminal(color, unicode));
    terminal->follow_resize(); // curses prefers LINES and COLUMNS, which may be stale
    return terminal;
}

Terminal::~Terminal() {
    ::endwin();
    for (const int signal : crash_signals) ::signal(signal, SIG_DFL);
}

Screen Terminal::screen() const {
    return {{static_cast<std::size_t>(COLS), color_, unicode_, true}, static_cast<std::size_t>(LINES)};
}

void Terminal::draw(const ScreenFrame& frame) const {
    ::erase();
    for (std::size_t row = 0; row < frame.lines.size(); ++row) {
        ::move(static_cast<int>(row), 0);
        for (const render::Span& span : frame.lines[row].spans()) {
            ::attrset(attributes_of(span.tone, color_));
            ::addstr(unicode_ ? span.text.c_str() : in_ascii(span.text).c_str());
        }
    }
    if (frame.highlighted) ::mvchgat(static_cast<int>(*frame.highlighted), 0, -1, A_REVERSE, 0, nullptr);
    ::refresh();
}

std::optional<KeyPress> Terminal::next_key() const {
    wint_t code = 0;
    for (int got = ::get_wch(&code); got != ERR; got = ::get_wch(&code)) {
        if (got == KEY_CODE_YES) {
            if (const auto kind = kind_of_function_key(code)) return KeyPress{*kind};
        } else if (auto key = key_of_character(code)) {
            return key;
        }
    }
    return std::nullopt;
}

void Terminal::follow_resize() const {
    winsize size{};
    if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0) {
        ::resize_term(size.ws_row, size.ws_col);
    }
    ::clearok(curscr, TRUE);
}

void Terminal::suspend() const {
    ::endwin();
    ::raise(SIGSTOP);
    ::refresh();
    follow_resize();
}

} // namespace gpuward::tui

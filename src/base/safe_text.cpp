#include "base/safe_text.hpp"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>

namespace gpuward {
namespace {

struct Character {
    char32_t code;
    std::size_t length;
    bool valid;
};

Character first_character(std::string_view bytes) {
    const auto lead = static_cast<unsigned char>(bytes[0]);
    if (lead < 0x80) return {lead, 1, true};
    utf8proc_int32_t code = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(bytes.data()),
                                         static_cast<utf8proc_ssize_t>(bytes.size()), &code);
    if (length < 0) return {lead, 1, false};
    return {static_cast<char32_t>(code), static_cast<std::size_t>(length), true};
}

struct CodeRange {
    char32_t first, last;
};

// Controls, and characters that reorder, hide or break the text around them.
constexpr CodeRange disturbing[] = {{0, 0x1F},        {0x7F, 0x9F},      {0xAD, 0xAD},     {0x61C, 0x61C},
                                    {0x200B, 0x200F}, {0x2028, 0x202E},  {0x2060, 0x206F}, {0xFEFF, 0xFEFF},
                                    {0xFFF9, 0xFFFB}, {0xE0000, 0xE0FFF}};

bool is_disturbing(char32_t code) {
    return std::ranges::any_of(disturbing,
                               [code](CodeRange range) { return code >= range.first && code <= range.last; });
}

std::size_t columns_of(Character character) {
    return character.length == 1 ? 1 : utf8proc_charwidth(static_cast<utf8proc_int32_t>(character.code));
}

bool is_plain_ascii(std::string_view bytes) {
    return std::ranges::all_of(bytes, [](char byte) { return byte >= ' ' && byte <= '~'; });
}

std::string escape_of(Character character) {
    if (character.code == '\n') return "\\n";
    if (character.code == '\t') return "\\t";
    if (character.code == '\r') return "\\r";
    const auto code = static_cast<unsigned>(character.code);
    return character.length == 1 ? fmt::format("\\x{:02x}", code) : fmt::format("\\u{:04x}", code);
}

} // namespace

std::string valid_utf8(std::string_view bytes) {
    if (is_plain_ascii(bytes)) return std::string(bytes);
    std::string text;
    while (!bytes.empty()) {
        const Character character = first_character(bytes);
        text += character.valid ? bytes.substr(0, character.length) : "\xEF\xBF\xBD";
        bytes.remove_prefix(character.length);
    }
    return text;
}

std::string printable(std::string_view bytes) {
    if (is_plain_ascii(bytes)) return std::string(bytes);
    std::string text;
    while (!bytes.empty()) {
        const Character character = first_character(bytes);
        if (character.valid && !is_disturbing(character.code)) {
            text += bytes.substr(0, character.length);
        } else {
            text += escape_of(character);
        }
        bytes.remove_prefix(character.length);
    }
    return text;
}

std::size_t display_width(std::string_view text) {
    if (is_plain_ascii(text)) return text.size();
    std::size_t width = 0;
    while (!text.empty()) {
        const Character character = first_character(text);
        width += columns_of(character);
        text.remove_prefix(character.length);
    }
    return width;
}

std::string fit_width(std::string_view text, std::size_t width, std::string_view ellipsis) {
    if (display_width(text) <= width) return std::string(text);
    if (display_width(ellipsis) > width) ellipsis = {};
    std::size_t room = width - display_width(ellipsis);
    std::size_t kept = 0;
    while (kept < text.size()) {
        const Character character = first_character(text.substr(kept));
        if (columns_of(character) > room) break;
        room -= columns_of(character);
        kept += character.length;
    }
    return std::string(text.substr(0, kept)).append(ellipsis);
}

std::string strip_terminal_codes(std::string_view text) {
    std::string plain;
    plain.reserve(text.size());
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (text[i] != '\x1b') {
            plain += text[i];
        } else if (i + 1 < text.size() && text[i + 1] == '[') {
            for (i += 2; i < text.size() && text[i] >= ' ' && text[i] <= '?';) ++i;
        } else if (i + 1 < text.size() && text[i + 1] == '(') {
            i += 2;
        }
    }
    return plain;
}

std::string shell_word(std::string_view text) {
    constexpr std::string_view safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
    if (!text.empty() && text.find_first_not_of(safe) == std::string_view::npos) return std::string(text);
    std::string quoted = "'";
    for (const char byte : text) quoted += byte == '\'' ? std::string_view("'\\''") : std::string_view(&byte, 1);
    return quoted + "'";
}

} // namespace gpuward

#include "base/command_words.hpp"

#include "base/lists.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"

namespace gpuward {

std::string with_plain_spaces(std::string text) {
    constexpr std::string_view no_break_space = "\u00a0";
    for (std::size_t at = 0; (at = text.find(no_break_space, at)) != std::string::npos;) text.replace(at, 2, "  ");
    return text;
}

Result<std::vector<std::string>> split_command_words(std::string_view text) {
    std::vector<std::string> words;
    bool in_word = false;
    char quote = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const char c = text[i];
        if (quote == 0 && contains(" \t\r\n", text.substr(i, 1))) {
            in_word = false;
            continue;
        }
        if (!std::exchange(in_word, true)) words.emplace_back();
        if (c == '\\' && quote != '\'' && i + 1 < text.size()) {
            words.back() += text[++i];
        } else if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
            quote = quote == 0 ? c : '\0';
        } else {
            words.back() += c;
        }
    }
    if (quote != 0) return fail_usage("a quote is not closed in: {}", text);
    return words;
}

std::string command_line_of(std::span<const std::string> words) {
    auto quoted = mapped(words, shell_word);
    return join(quoted, " ");
}

} // namespace gpuward

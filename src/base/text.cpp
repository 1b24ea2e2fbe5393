#include "base/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <numeric>

namespace gpuward {
namespace {

constexpr bool is_blank(char byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r') || byte == '\0';
}

constexpr char lowered(char byte) {
    return byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte - 'A' + 'a') : byte;
}

template <class T, class... Options>
std::optional<T> parse_whole(std::string_view text, Options... options) {
    T number{};
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number, options...);
    if (error != std::errc() || stop != text.data() + text.size()) return std::nullopt;
    return number;
}

template <class Piece>
std::string join_pieces(std::span<const Piece> pieces, std::string_view separator) {
    std::string joined;
    for (const Piece& piece : pieces) {
        if (&piece != pieces.data()) joined += separator;
        joined += piece;
    }
    return joined;
}

std::size_t edit_distance(std::string_view left, std::string_view right) {
    std::vector<std::size_t> row(right.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : left) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t replaced = diagonal + (lowered(letter) == lowered(right[i - 1]) ? 0 : 1);
            diagonal = row[i];
            row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
        }
    }
    return row.back();
}

} // namespace

std::string_view trim(std::string_view text) {
    while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
    return text;
}

std::optional<std::string> unless_empty(std::string_view text) {
    return text.empty() ? std::nullopt : std::optional<std::string>(text);
}

std::string_view last_name(std::string_view path) {
    return path.substr(path.rfind('/') + 1);
}

std::string_view take_until(std::string_view& text, char separator) {
    const std::size_t end = text.find(separator);
    const std::string_view piece = text.substr(0, end);
    text.remove_prefix(end == std::string_view::npos ? text.size() : end + 1);
    return piece;
}

std::string_view take_line(std::string_view& text) {
    std::string_view line = take_until(text, '\n');
    while (line.ends_with('\r')) line.remove_suffix(1);
    return line;
}

std::string_view take_word(std::string_view& text) {
    while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
    std::size_t length = 0;
    while (length < text.size() && !is_blank(text[length])) ++length;
    const std::string_view word = text.substr(0, length);
    text.remove_prefix(length);
    return word;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> pieces;
    const bool ends_empty = text.ends_with(separator);
    while (!text.empty()) pieces.push_back(take_until(text, separator));
    if (ends_empty) pieces.emplace_back();
    return pieces;
}

std::vector<std::string_view> split_lines(std::string_view text) {
    std::vector<std::string_view> lines;
    while (!text.empty()) lines.push_back(take_line(text));
    return lines;
}

std::vector<std::string_view> split_words(std::string_view text) {
    std::vector<std::string_view> words;
    for (auto word = take_word(text); !word.empty(); word = take_word(text)) words.push_back(word);
    return words;
}

std::string join(std::span<const std::string> pieces, std::string_view separator) {
    return join_pieces(pieces, separator);
}

std::string join(std::span<const std::string_view> pieces, std::string_view separator) {
    return join_pieces(pieces, separator);
}

bool contains(std::string_view text, std::string_view fragment) {
    return text.find(fragment) != std::string_view::npos;
}

std::string to_lower(std::string_view text) {
    std::string lower(text);
    for (char& byte : lower) byte = lowered(byte);
    return lower;
}

bool equal_ignoring_case(std::string_view left, std::string_view right) {
    return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                      [](char one, char other) { return lowered(one) == lowered(other); });
}

std::optional<std::uint64_t> parse_unsigned(std::string_view text, int base) {
    text = trim(text);
    if (base == 16 && (text.starts_with("0x") || text.starts_with("0X"))) text.remove_prefix(2);
    return parse_whole<std::uint64_t>(text, base);
}

std::optional<std::int64_t> parse_signed(std::string_view text) {
    return parse_whole<std::int64_t>(trim(text));
}

std::optional<double> parse_decimal(std::string_view text) {
    // from_chars would bring libm in. A host program's locale may have a decimal comma, so ours is given.
    static const auto plain = ::newlocale(LC_ALL_MASK, "C", nullptr);
    const std::string digits(trim(text));
    if (digits.empty() || digits[0] == '+' || digits.find_first_not_of("0123456789+-.eE") != std::string::npos)
        return std::nullopt;
    char* stop = nullptr;
    const double number = ::strtod_l(digits.c_str(), &stop, plain);
    return *stop == '\0' && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

std::optional<std::string_view> nearest_name(std::string_view typed, std::span<const std::string_view> candidates) {
    constexpr std::size_t longest_name = 100;
    if (typed.size() > longest_name) return std::nullopt;
    std::optional<std::string_view> nearest;
    std::size_t least = std::max<std::size_t>(2, typed.size() / 3) + 1;
    for (const std::string_view candidate : candidates) {
        std::size_t distance = edit_distance(typed, candidate);
        if (typed.size() >= 3 && contains(candidate, to_lower(typed))) distance = std::min<std::size_t>(distance, 2);
        if (distance < least) {
            least = distance;
            nearest = candidate;
        }
    }
    return nearest;
}

namespace {

bool is_unit(std::string_view word) {
    constexpr std::string_view units[] = {"B", "KiB", "MiB", "GiB", "TiB", "GB/s", "MHz", "C", "W", "Wh", "kWh", "MWh"};
    return std::ranges::count(units, word.substr(0, word.find_first_of(",.;:)"))) > 0;
}

} // namespace

std::string wrap(std::string_view text, std::size_t indent, std::size_t width) {
    std::vector<std::string> lines;
    for (const std::string_view paragraph : split(text, '\n')) {
        // An indented line keeps the layout that its author gave it.
        const bool is_verbatim = paragraph.starts_with(' ');
        lines.emplace_back(is_verbatim ? paragraph : "");
        if (is_verbatim) continue;
        const auto words = split_words(paragraph);
        for (std::size_t at = 0; at < words.size(); ++at) {
            std::string word(words[at]);
            // A figure stays on the line of its unit.
            if (at + 1 < words.size() && parse_decimal(word) && is_unit(words[at + 1]))
                word.append(" ").append(words[++at]);
            if (!lines.back().empty() && indent + lines.back().size() + 1 + word.size() > width) lines.emplace_back();
            if (!lines.back().empty()) lines.back() += ' ';
            lines.back() += word;
        }
    }
    return join(lines, '\n' + std::string(indent, ' '));
}

std::string counted(std::uint64_t count, std::string_view noun) {
    const char* plural = noun.ends_with('s') ? "es" : "s";
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

} // namespace gpuward

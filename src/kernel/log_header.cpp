#include "kernel/log_header.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

// A header is read from the left, piece by piece. Searching a line for a driver's prefix would also find it in the
// names and messages that users choose.
namespace gpuward::kernel {
namespace {

constexpr std::size_t longest_stamp = 48;
constexpr std::size_t most_date_words = 5;
constexpr std::uint64_t level_count = 8;

bool has_digit(std::string_view text) {
    return text.find_first_of("0123456789") != std::string_view::npos;
}

bool take_prefix(std::string_view& line, std::string_view prefix) {
    if (!line.starts_with(prefix)) return false;
    line.remove_prefix(prefix.size());
    return true;
}

/// The facility is priority / 8, and the kernel's is 0.
void note_priority(std::uint64_t priority, LogRecord& record) {
    record.level = static_cast<int>(priority % level_count);
    record.from_kernel = record.from_kernel && priority < level_count;
    record.has_header = true;
}

/// "6,1234,5678901,-;".
bool take_record_header(std::string_view& line, LogRecord& record) {
    std::string_view rest = line;
    std::string_view header = take_until(rest, ';');
    const auto priority = parse_unsigned(take_until(header, ','));
    const auto sequence = parse_unsigned(take_until(header, ','));
    const auto microseconds = parse_unsigned(take_until(header, ','));
    if (!priority || !sequence || !microseconds) return false;
    note_priority(*priority, record);
    record.sequence = sequence;
    record.is_fragment = header.starts_with('c') || header.starts_with('+');
    record.uptime_s = static_cast<double>(*microseconds) / 1e6;
    line = rest;
    return true;
}

std::optional<std::uint64_t> level_named(std::string_view name) {
    constexpr std::array<std::string_view, level_count> names{"emerg", "alert",  "crit", "err",
                                                              "warn",  "notice", "info", "debug"};
    const auto* const found = std::find(names.begin(), names.end(), name == "warning" ? "warn" : name);
    return found != names.end() ? std::optional<std::uint64_t>(found - names.begin()) : std::nullopt;
}

/// "<4>" or "kern  :warn  : ".
bool take_level(std::string_view& line, LogRecord& record) {
    std::string_view rest = line;
    std::optional<std::uint64_t> priority;
    if (take_prefix(rest, "<")) {
        priority = parse_unsigned(take_until(rest, '>'));
    } else if (const std::string_view facility = trim(take_until(rest, ':')); !contains(facility, " ")) {
        priority = level_named(trim(take_until(rest, ':')));
        if (priority && facility != "kern") *priority += level_count;
    }
    if (!priority) return false;
    note_priority(*priority, record);
    line = trim(rest);
    return true;
}

/// "[  292.487846]", "[Sat Jan  7 14:25:56 2023]" in any language, or "[ T1234]".
bool take_stamp(std::string_view& line, LogRecord& record) {
    const std::size_t end = line.substr(0, longest_stamp).find(']');
    if (!line.starts_with('[') || line.starts_with("[drm") || end == std::string_view::npos) return false;
    std::string_view stamp = line.substr(1, end - 1);
    if (!has_digit(stamp)) return false;
    record.has_header = record.has_header || stamp.find_first_of(".:") != std::string_view::npos;
    const std::string_view first = take_word(stamp);
    if (contains(first, ".") && !first.starts_with('+')) {
        if (const auto uptime_s = parse_decimal(first)) record.uptime_s = uptime_s;
    }
    line.remove_prefix(end + 1);
    take_prefix(line, ":");
    line = trim(line);
    return true;
}

/// "14:25:56", alone or in "2025-01-21T04:41:44,283302+00:00".
bool is_clock(std::string_view word) {
    if (word.find_first_not_of("0123456789-+:.,/TZ") != std::string_view::npos) return false;
    if (word.size() > 10 && word[10] == 'T') word.remove_prefix(11);
    return word.size() >= 8 && word[2] == ':' && word[5] == ':';
}

/// A day and a time of day without brackets: "Feb  2 08:03:20", "Thu 2026-12-31 12:00:00", or seconds since 1970.
bool take_date(std::string_view& line, LogRecord& record) {
    std::string_view rest = line;
    for (std::size_t words = 0; words < most_date_words; ++words) {
        const std::string_view word = take_word(rest);
        if (is_clock(word) || (words == 0 && word.find('.') == 10 && parse_decimal(word))) {
            line = trim(rest);
            record.has_header = true;
            return true;
        }
        if (word.starts_with('-') || word.find_first_of(":[='\"") != std::string_view::npos) break;
    }
    return false;
}

/// "UTC n1 kern.err kernel: ", of which only the last word is always there, or RFC 5424's "n1 kernel - - - ".
void take_kernel_tag(std::string_view& line, LogRecord& record) {
    std::string_view rest = line;
    std::string_view host;
    std::optional<std::uint64_t> level;
    std::string_view word = take_word(rest);
    const auto is_tag = [&] { return word == "kernel:" || (word == "kernel" && take_prefix(rest, " - - -")); };
    for (std::size_t words = 0; !is_tag(); ++words, word = take_word(rest)) {
        if (word.empty() || words == 3 || word.find_first_of(":['\"") != std::string_view::npos) return;
        if (word.starts_with("kern.")) {
            level = level_named(word.substr(5));
            continue;
        }
        // A word before the host can only be a time zone or a year.
        if (host.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-") != std::string_view::npos) return;
        host = word;
    }
    if (level) note_priority(*level, record);
    record.origin += host;
    record.has_header = true;
    line = trim(rest);
}

/// The start of a message looks like a label where the log has no times.
bool starts_a_message(std::string_view word) {
    return word == "kernel" || word == "amdgpu" || word == "NVRM" || word.starts_with("nvidia-nv") ||
           word == "nvidia-uvm";
}

/// What another tool put before the line: "n1: ", "kern.log:12:", "12\t", "web-1  | ", "n1 " or "> ".
bool take_label(std::string_view& line, LogRecord& record) {
    if (take_prefix(line, ">") || take_prefix(line, "MESSAGE=")) return true;
    const std::size_t end = line.find_first_of(" \t:|[");
    if (end == 0 || end == std::string_view::npos) return false;
    const std::string_view label = line.substr(0, end);
    if (starts_a_message(label) || is_clock(line.substr(0, line.find(' ')))) return false;
    std::string_view rest = line.substr(end);
    const bool names_a_node = rest.starts_with(": ") || !parse_unsigned(label.substr(0, label.find('-')));
    if (trim(rest).starts_with('|')) {
        take_until(rest, '|');
    } else if (!take_prefix(rest, ":") && !take_prefix(rest, "\t") && !rest.starts_with(" [") &&
               !(label.ends_with('-') && rest.starts_with('['))) {
        return false;
    }
    // A file's name does not count as the origin, since one incident can span two rotated files.
    if (names_a_node && (rest.starts_with(' ') || line[end] == '\t')) record.origin += label;
    line = rest;
    return true;
}

} // namespace

std::size_t take_log_header(std::string_view& line, LogRecord& record) {
    std::size_t indent = 0;
    do {
        const std::size_t blanks = std::min(line.find_first_not_of(' '), line.size());
        indent = std::max(indent, blanks);
        line = trim(line);
        if (take_record_header(line, record)) return indent;
    } while (!take_level(line, record) && take_label(line, record));
    while (take_stamp(line, record) || take_date(line, record) || (line.starts_with('<') && take_level(line, record))) {
    }
    take_kernel_tag(line, record);
    while (take_stamp(line, record)) {
    }
    return indent;
}

} // namespace gpuward::kernel

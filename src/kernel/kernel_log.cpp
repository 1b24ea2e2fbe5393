#include "kernel/kernel_log.hpp"

#include <algorithm>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "kernel/log_header.hpp"

namespace gpuward::kernel {
namespace {

constexpr std::size_t longest_message = 4096;  // the kernel's own limit is lower
constexpr std::size_t longest_file_name = 255; // NAME_MAX
constexpr std::size_t continuation_indent = 8; // dmesg and journalctl indent further lines by their header's width

struct LogLine {
    LogRecord record;
    std::size_t indent = 0;
};

/// The kernel and dmesg write "\x0a" for a line break, and likewise for other bytes.
std::string unescape_message(std::string_view text) {
    std::string plain;
    for (std::size_t at = text.find("\\x"); at != std::string_view::npos; at = text.find("\\x")) {
        const auto byte = text.size() >= at + 4 ? parse_unsigned(text.substr(at + 2, 2), 16) : std::nullopt;
        plain += text.substr(0, byte ? at : at + 2);
        if (byte) plain += static_cast<char>(*byte);
        text.remove_prefix(at + (byte ? 4 : 2));
    }
    return plain += text;
}

LogLine take_log_line(std::string_view& log) {
    const std::string_view whole = take_line(log).substr(0, longest_message);
    LogLine line;
    line.record.line = contains(whole, "\x1b") ? strip_terminal_codes(whole) : std::string(whole);
    std::string_view rest = line.record.line;
    line.indent = take_log_header(rest, line.record);
    line.record.text = unescape_message(trim(rest));
    return line;
}

/// What `next` adds to the message that `first` began, if it is a further line of it.
std::optional<std::string> continuation(const LogLine& first, const LogLine& next) {
    if (first.record.sequence) return std::nullopt; // /dev/kmsg has a whole message on each line
    if (first.record.has_header && next.indent >= first.indent + continuation_indent) {
        const std::string_view line = next.record.line; // whatever looks like a header here is a part of the text
        return unescape_message(trim(line.substr(std::min(line.find(std::string(next.indent, ' ')), line.size()))));
    }
    // A syslog file gives each line of this message a header of its own.
    const std::string& text = next.record.text;
    const bool is_off_bus = first.record.text.starts_with("NVRM: The NVIDIA GPU") &&
                            (text.starts_with("NVRM: (PCI ID") || text.starts_with("NVRM: fallen off"));
    return is_off_bus && first.record.origin == next.record.origin ? std::optional(text) : std::nullopt;
}

bool ends_a_crash_report(std::string_view line) {
    const std::size_t plus = line.rfind('+');
    if (plus == std::string_view::npos) return false;
    line.remove_prefix(plus + 1);
    return contains(line, "]") && parse_unsigned(take_until(line, ']'), 16);
}

/// A crash report ends in "FILE[400000+1000]", and a file's name can hold line breaks. A console gives each of those
/// lines a header, with the same time to the microsecond.
void skip_rest_of_file_name(const LogRecord& report, std::string_view& log) {
    std::string_view ahead = log;
    for (std::size_t length = 0; !ahead.empty() && length <= longest_file_name;) {
        const LogRecord next = take_log_line(ahead).record;
        if (next.uptime_s != report.uptime_s) return;
        if (ends_a_crash_report(next.line)) log = ahead;
        length += next.text.size() + 1;
    }
}

} // namespace

void read_log_records(std::string_view log, const std::function<void(const LogRecord&)>& take) {
    std::optional<LogLine> first;
    bool in_programs_entry = false; // of journalctl -o verbose
    while (!log.empty()) {
        LogLine line = take_log_line(log);
        LogRecord& record = line.record;
        if (trim(record.line).empty()) continue;
        if (const auto more = first ? continuation(*first, line) : std::nullopt) {
            if (first->record.text.size() > longest_message) continue;
            first->record.text += '\n' + *more;
            first->record.line += '\n' + record.line;
            continue;
        }
        if (line.indent == 0) in_programs_entry = false;
        if (line.indent > 0 && record.text.starts_with("_TRANSPORT="))
            in_programs_entry = record.text != "_TRANSPORT=kernel";
        record.from_kernel = record.from_kernel && !in_programs_entry;
        if (!record.sequence && record.uptime_s &&
            (is_about_a_program(record.text) || record.text.starts_with("traps: ")))
            skip_rest_of_file_name(record, log);
        if (first) take(first->record);
        first = std::move(line);
    }
    if (first) take(first->record);
}

bool is_about_a_program(std::string_view text) {
    constexpr std::string_view sequels[] = {"segfault at ", "invoked oom-killer", ": page allocation failure",
                                            ": vmalloc error"};
    const auto starts_a_pid = [&](std::size_t at) {
        const std::size_t end = text.find_first_not_of("0123456789", at + 1);
        return end != std::string_view::npos && end > at + 1 &&
               (text[at] == '[' ? text[end] == ']' : text.substr(at - 1, 2) == " (" && text[end] == ')');
    };
    for (std::size_t at = 1; at <= longest_process_name + 1 && at < text.size(); ++at) {
        if (starts_a_pid(at)) return true;
    }
    return text.size() <= longest_process_name ||
           std::ranges::any_of(sequels, [&](std::string_view words) { return contains(text, words); });
}

} // namespace gpuward::kernel

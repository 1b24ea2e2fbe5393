#include "kernel/oom_log.hpp"

#include <limits>

#include "base/text.hpp"

// A process's name and a delegated cgroup's can hold any of these lines' own words. So a path is read from its start
// up to the first word that could end it, and the numbers after a name are read from the line's end.
namespace gpuward::kernel {
namespace {

using OomKind = OomMessage::Kind;

constexpr int oom_kill_level = 3; // KERN_ERR

std::string_view text_before(std::string_view text, std::string_view mark) {
    return text.substr(0, text.find(mark));
}

std::string_view text_after(std::string_view text, std::string_view mark) {
    const std::size_t at = text.find(mark);
    return at == std::string_view::npos ? std::string_view() : text.substr(at + mark.size());
}

/// Cuts `text` at its last `mark`, and returns what followed that.
std::optional<std::string_view> take_tail(std::string_view& text, std::string_view mark) {
    const std::size_t at = text.rfind(mark);
    if (at == std::string_view::npos) return std::nullopt;
    const std::string_view tail = text.substr(at + mark.size());
    text = text.substr(0, at);
    return tail;
}

template <class Id>
std::optional<Id> oom_id(std::optional<std::string_view> text) {
    const auto number = parse_unsigned(text.value_or(""));
    if (!number || *number > static_cast<std::uint64_t>(std::numeric_limits<Id>::max())) return std::nullopt;
    return static_cast<Id>(*number);
}

bool lies_within(std::string_view path, std::string_view top) {
    if (top.empty() || !path.starts_with(top)) return false;
    return top == "/" || path.size() == top.size() || path[top.size()] == '/';
}

/// "cpuset=NAME,mems_allowed=0,oom_memcg=PATH,task_memcg=PATH,task=NAME,pid=7,uid=0", or with "global_oom" in place
/// of the first path. Only the root cpuset's name has a slash, so the first after that begins a real path.
std::optional<OomMessage> parse_oom_summary(std::string_view text) {
    OomMessage message;
    message.uid = oom_id<std::uint32_t>(take_tail(text, ",uid="));
    message.pid = oom_id<int>(take_tail(text, ",pid="));
    if (const std::string_view start = text_before(text, "/");
        start.ends_with(",cpuset=") && start.size() < text.size())
        text.remove_prefix(start.size() + 1);
    const std::string_view head = text_before(text, "/");
    const std::string_view paths = text.substr(head.size());
    if (!message.uid || !message.pid) {
        message.pid = 0; // another message broke the line, so it fits no victim
    } else if (head.ends_with(",global_oom,task_memcg=")) {
        message.cgroup = text_before(paths, ",task=");
    } else if (head.ends_with(",oom_memcg=")) {
        message.limit_cgroup = text_before(paths, ",task_memcg=");
        const std::string_view own = text_before(text_after(paths, ",task_memcg="), ",task=");
        if (lies_within(own, message.limit_cgroup)) message.cgroup = own;
    }
    return message;
}

OomMessage parse_old_oom_context(std::string_view paths) {
    OomMessage message{.cgroup = std::string(text_before(paths, " killed"))};
    const std::string_view limit = text_after(paths, " killed as a result of limit of ");
    if (lies_within(message.cgroup, limit)) message.limit_cgroup = limit;
    return message;
}

/// "7 (NAME) total-vm:1kB, ... UID:0 pgtables:...". Older kernels have no uid, and RHEL 7 has "(NAME), UID 0, ".
std::optional<OomMessage> parse_oom_victim(std::string_view text, OomMessage message) {
    message.pid = oom_id<int>(take_until(text, ' '));
    const auto figures = take_tail(text, " total-vm:");
    if (!message.pid || !figures) return std::nullopt;
    message.uid = oom_id<std::uint32_t>(text_before(text_after(*figures, " UID:"), " "));
    if (text.ends_with(',')) {
        text.remove_suffix(1);
        message.uid = oom_id<std::uint32_t>(take_tail(text, ", UID "));
    }
    if (!text.starts_with('(') || !text.ends_with(')')) return std::nullopt;
    message.name = text.substr(1, text.size() - 2);
    return message;
}

/// Each beginning is longer than a process's name, with which other messages begin.
std::optional<OomMessage> parse_oom_verdict(std::string_view text) {
    constexpr std::string_view cgroup_cause = "Memory cgroup out of memory: ";
    constexpr std::string_view causes[] = {cgroup_cause,
                                           "Out of memory: ", "Out of memory (oom_kill_allocating_task): "};
    OomMessage message{.kind = OomKind::victim, .at_cgroup_limit = text.starts_with(cgroup_cause)};
    for (const std::string_view cause : causes) {
        if (!text.starts_with(cause)) continue;
        text.remove_prefix(cause.size());
        if (!text.starts_with("Kill process ")) break;
        message.kind = OomKind::choice;
        message.pid = oom_id<int>(text_before(text_after(text, "Kill process "), " "));
        return message.pid ? std::optional(message) : std::nullopt;
    }
    if (!text.starts_with("Killed process ")) return std::nullopt;
    return parse_oom_victim(text_after(text, "Killed process "), message);
}

} // namespace

std::optional<OomMessage> parse_oom_message(const LogRecord& record) {
    const std::string_view text = record.text;
    if (!record.from_kernel) return std::nullopt;
    if (text.starts_with("oom-kill:constraint=")) return parse_oom_summary(text);
    if (text.starts_with("Task in /") && !is_about_a_program(text))
        return parse_old_oom_context(text_after(text, "Task in "));
    if (text.starts_with("Tasks in /") && !is_about_a_program(text)) {
        const std::string_view path = text_before(text_after(text, "Tasks in "), " are going to be killed");
        return OomMessage{.kind = OomKind::group, .cgroup = std::string(path)};
    }
    // Where another message breaks a summary, a cpuset's name can begin a record of its own.
    if (record.is_fragment || record.level.value_or(oom_kill_level) != oom_kill_level) return std::nullopt;
    return parse_oom_verdict(text);
}

} // namespace gpuward::kernel

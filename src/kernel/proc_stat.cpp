#include "kernel/proc_stat.hpp"

#include <array>
#include <limits>

#include "base/text.hpp"
#include "base/units.hpp"

namespace gpuward::kernel {
namespace {

constexpr std::uint64_t kernel_thread_flag = 0x00200000; // PF_KTHREAD

template <class T>
std::optional<T> parse_bounded(std::string_view text) {
    const auto number = parse_unsigned(text);
    if (!number || *number > static_cast<std::uint64_t>(std::numeric_limits<T>::max())) return std::nullopt;
    return static_cast<T>(*number);
}

std::vector<int> parse_pid_row(std::string_view row) {
    std::vector<int> pids;
    for (auto word = take_word(row); !word.empty(); word = take_word(row)) {
        const auto pid = parse_pid(word);
        if (!pid) return {};
        pids.push_back(*pid);
    }
    return pids;
}

} // namespace

std::optional<int> parse_pid(std::string_view name) {
    if (name.empty() || name.front() < '1' || name.front() > '9') return std::nullopt;
    return parse_bounded<int>(name);
}

std::optional<ProcStat> parse_proc_stat(std::string_view text) {
    // The name may hold anything, brackets too, but nothing after it does.
    const auto open = text.find('(');
    const auto close = text.rfind(')');
    if (open == std::string_view::npos || close == std::string_view::npos || close < open) return std::nullopt;

    std::array<std::string_view, 26> field{}; // numbered as in proc(5); the last shows that the 24th is whole
    auto rest = text.substr(close + 1);
    for (std::size_t number = 3; number < field.size(); ++number) field[number] = take_word(rest);

    const auto parent = parse_bounded<int>(field[4]);
    const auto flags = parse_unsigned(field[9]);
    const auto user = parse_bounded<std::int64_t>(field[14]);
    const auto system = parse_bounded<std::int64_t>(field[15]);
    const auto threads = parse_bounded<int>(field[20]);
    const auto start = parse_unsigned(field[22]);
    const auto resident = parse_unsigned(field[24]);
    const bool whole = field[3].size() == 1 && (!field[25].empty() || text.ends_with('\n'));
    if (!whole || !parent || !flags || !user || !system || !threads || !start || !resident) return std::nullopt;

    return ProcStat{.name = std::string(text.substr(open + 1, close - open - 1)),
                    .state = field[3].front(),
                    .parent_pid = *parent,
                    .kernel_thread = (*flags & kernel_thread_flag) != 0,
                    .threads = *threads,
                    .cpu_ticks = static_cast<std::uint64_t>(*user) + static_cast<std::uint64_t>(*system),
                    .start_ticks = *start,
                    .resident_pages = *resident};
}

std::optional<ProcStatus> parse_proc_status(std::string_view text) {
    ProcStatus status;
    bool has_uid = false;
    while (!text.empty()) {
        auto value = take_line(text);
        const auto key = take_until(value, ':');
        if (key == "Name") {
            status.name = value.substr(value.starts_with('\t') ? 1 : 0);
        } else if (key == "Tgid") {
            status.thread_group = parse_pid(trim(value));
        } else if (key == "Uid") {
            const auto real = parse_bounded<std::uint32_t>(take_word(value));
            has_uid = real && !take_word(value).empty(); // the next UID shows that this one is whole
            status.uid = real.value_or(0);
        } else if (key == "NSpid") {
            status.namespace_pids = parse_pid_row(value);
        } else if (key == "VmRSS") {
            const auto size = parse_unsigned(take_word(value));
            if (size && *size < (1ULL << 53U) && take_word(value) == "kB") status.resident_bytes = *size * KiB;
            if (has_uid) break; // thirty more lines follow, and none is of use
        }
    }
    if (!has_uid) return std::nullopt;
    return status;
}

} // namespace gpuward::kernel

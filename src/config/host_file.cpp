#include "config/host_file.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "base/command_words.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "os/files.hpp"

namespace gpuward::config {
namespace {

constexpr std::size_t host_file_limit = 64 * MiB;
constexpr std::size_t host_line_limit = 4 * MiB;
constexpr std::size_t repeated_host_limit = 64 * host_limit;

class HostGatherer {
public:
    Result<> add_list(std::string_view list) {
        auto names = expand_host_list(list);
        if (!names) return pass_on(names);
        // MPI host files repeat a host for each of its slots.
        listed_ += names->size();
        if (listed_ > repeated_host_limit) return fail_usage("it repeats its hosts too often");
        for (std::string& name : *names) {
            if (!is_host_name(name)) {
                return fail_usage(
                    "\"{}\" is not a host name, which has letters, digits, '.', '_' and '-', and does not "
                    "start with '-'",
                    fit_width(printable(name), 60));
            }
            if (seen_.insert(to_lower(name)).second) hosts.push_back(std::move(name));
        }
        if (hosts.size() > host_limit) return fail_usage("there are more than {} hosts", host_limit);
        return {};
    }

    Hosts hosts;

private:
    std::set<std::string> seen_;
    std::size_t listed_ = 0;
};

using Cells = std::vector<std::string>;

/// Splits at any of `separators` outside quotes and brackets. White space leaves no empty cell.
Cells cells_of(std::string_view line, std::string_view separators) {
    const std::string text = with_plain_spaces(std::string(take_until(line, '#')));
    Cells cells(1);
    bool quoted = false, bracketed = false;
    for (const char c : text) {
        if (c == '[' || c == ']') bracketed = c == '[';
        if (c == '"') quoted = !quoted;
        if (!quoted && !bracketed && contains(separators, {&c, 1})) {
            cells.emplace_back();
        } else if (c != '"' && c != '\'') {
            cells.back() += c;
        }
    }
    for (std::string& cell : cells) cell = std::string(trim(cell));
    if (contains(separators, " ")) std::erase(cells, "");
    return cells;
}

/// "n1 slots=8", "n1:8" and "\"n1\";" all become "n1".
Cells names_on_line(std::string_view line) {
    Cells names = cells_of(line, ",; \t");
    names.erase(std::ranges::find_if(names, [](auto& word) { return contains(word, "slots="); }), names.end());
    for (std::string& name : names) {
        const std::size_t colon = name.rfind(':');
        if (colon != std::string::npos && parse_unsigned(name.substr(colon + 1))) name.erase(colon);
    }
    return names;
}

/// Where a table keeps its hosts.
struct HostColumn {
    std::string_view separators;
    std::size_t position = 0;
};

/// Nothing unless the line is a heading. Of sinfo's NODELIST and NODES, the first has the names.
std::optional<HostColumn> host_column_in(std::string_view line) {
    line = take_until(line, '#');
    const std::size_t mark = line.find_first_of(",;\t");
    const std::string_view separators = mark == std::string_view::npos ? " " : line.substr(mark, 1);
    Cells cells = cells_of(line, separators);
    for (std::string& cell : cells) std::erase_if(cell, [](char c) { return c == ' ' || c == '_'; });
    for (const char* heading : {"nodelist", "hostnames", "hostname", "nodename", "host", "node", "hosts", "nodes"}) {
        const auto found = std::ranges::find_if(cells, [&](auto& cell) { return equal_ignoring_case(cell, heading); });
        if (found == cells.end()) continue;
        return HostColumn{cells.size() > 1 ? separators : "", static_cast<std::size_t>(found - cells.begin())};
    }
    return std::nullopt;
}

bool has_digit(std::string_view text) {
    return text.find_first_of("0123456789") != std::string_view::npos;
}

/// Several words are a list of hosts, and not a title or further columns, where they differ only in their numbers.
/// So they are on a file's only line, unless one is a bare number.
bool is_list_of_hosts(const Cells& names, bool is_only_line) {
    const auto stem = [](const std::string& name) {
        std::string letters = to_lower(name);
        std::erase_if(letters, [](char c) { return contains("0123456789[],-", {&c, 1}); });
        return letters;
    };
    const std::string first = stem(names[0]);
    if (std::ranges::all_of(names, [&](auto& name) { return stem(name) == first; })) return true;
    if (std::ranges::any_of(names, [&](auto& name) { return parse_decimal(name).has_value(); })) return false;
    return is_only_line;
}

/// The last heading before the first host, below any title. It gives the number of lines up to and with it.
std::pair<std::size_t, HostColumn> find_heading(const std::vector<std::string_view>& lines) {
    std::pair<std::size_t, HostColumn> heading;
    for (std::size_t at = 0; at < lines.size(); ++at) {
        const Cells names = names_on_line(lines[at]);
        if (names.empty()) continue;
        if (has_digit(names[0])) break;
        if (const auto column = host_column_in(lines[at])) {
            heading = {at + 1, *column};
        } else if (names.size() == 1) {
            break;
        }
    }
    return heading;
}

Result<std::string> hosts_on_line(std::string_view line, const HostColumn& column, bool is_only_line) {
    if (names_on_line(line).empty()) return "";
    if (!column.separators.empty()) {
        const Cells cells = cells_of(line, column.separators);
        if (equal_ignoring_case(cells.front(), "total")) return ""; // a spreadsheet's last row
        if (column.position >= cells.size() || cells[column.position].empty())
            return fail("it has nothing in column {}, where the heading puts the hosts", column.position + 1);
        return join(names_on_line(cells[column.position]), ",");
    }
    const Cells names = names_on_line(line);
    const bool is_slurms_notation = contains(line, "[") && cells_of(line, "; \t").size() == 1;
    if (!is_slurms_notation && !is_list_of_hosts(names, is_only_line)) {
        return fail(
            "\"{}\" may be a title or have further columns; put one host on each line, start other lines with #, "
            "or head the hosts' column \"host\"",
            fit_width(printable(trim(line).substr(0, 200)), 60, "..."));
    }
    if (host_column_in(line)) return fail("it is a heading, but other lines come before it; start those with #");
    return join(names, ",");
}

/// Lines and cells take many times the memory of their bytes.
Result<std::vector<std::string_view>> lines_within_limits(std::string_view text, std::string_view file_name) {
    std::vector<std::string_view> lines;
    while (!text.empty()) {
        if (lines.size() == repeated_host_limit)
            return fail_usage("{} has more than {} lines", file_name, repeated_host_limit);
        if (lines.emplace_back(take_line(text)).size() > host_line_limit)
            return fail_usage("{}:{}: the line is longer than {}", file_name, lines.size(),
                              format_bytes(host_line_limit));
    }
    return lines;
}

bool names_a_host_file(const std::string& argument) {
    if (contains(argument, "/")) return true;
    if (argument.empty() || contains("0123456789]", argument.substr(argument.size() - 1))) return false;
    struct stat status{};
    return argument.ends_with(".txt") || (::stat(argument.c_str(), &status) == 0 && S_ISREG(status.st_mode));
}

} // namespace

Result<Hosts> hosts_from_list(std::string_view list) {
    HostGatherer gatherer;
    if (auto added = gatherer.add_list(list); !added) return pass_on(added);
    if (gatherer.hosts.empty()) return fail_usage("the host list is empty");
    return std::move(gatherer.hosts);
}

Result<Hosts> parse_host_file(std::string_view text, std::string_view file_name) {
    HostGatherer gatherer;
    std::string lines(text);
    if (!contains(lines, "\n")) std::replace(lines.begin(), lines.end(), '\r', '\n');
    const auto within_limits = lines_within_limits(lines, file_name);
    if (!within_limits) return pass_on(within_limits);
    const std::vector<std::string_view>& rows = *within_limits;
    const auto [skipped, column] = find_heading(rows);
    const bool has_one_line = std::ranges::count_if(rows, [](auto row) { return !names_on_line(row).empty(); }) == 1;
    for (std::size_t at = skipped; at < rows.size(); ++at) {
        const auto added = hosts_on_line(rows[at], column, has_one_line).and_then([&](const std::string& names) {
            return gatherer.add_list(names);
        });
        if (!added) return fail_usage("{}:{}: {}", file_name, at + 1, added.error().message);
    }
    if (gatherer.hosts.empty()) return fail_usage("{} names no host", file_name);
    return std::move(gatherer.hosts);
}

Result<Hosts> hosts_from_file(const std::string& path) {
    const auto text = os::read_user_text(path, host_file_limit);
    if (!text) return pass_on(text);
    return parse_host_file(*text, path);
}

Result<Hosts> hosts_from_argument(const std::string& argument) {
    if (argument.starts_with('@')) return hosts_from_file(argument.substr(1));
    return names_a_host_file(argument) ? hosts_from_file(argument) : hosts_from_list(argument);
}

std::optional<std::string_view> allocation_of(const Environment& environment) {
    for (const char* name : {"SLURM_JOB_NODELIST", "SLURM_NODELIST"}) {
        const auto list = find_variable(environment, name);
        if (list && !list->empty()) return list;
    }
    return std::nullopt;
}

} // namespace gpuward::config

#include "base/host_list.hpp"

#include <algorithm>
#include <cstdint>
#include <tuple>

#include "base/lists.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"

namespace gpuward {
namespace {

constexpr std::size_t longest_host_number = 18; // digits that surely fit 64 bits
constexpr std::size_t longest_listed_name = 1024;
constexpr std::string_view decimal_digits = "0123456789";

struct HostRange {
    std::uint64_t first = 0;
    std::uint64_t last = 0;
    std::size_t width = 0;
};

/// Literal text, then one pair of brackets.
struct HostBracket {
    std::string_view before;
    std::vector<HostRange> ranges;
};

struct HostPattern {
    std::vector<HostBracket> brackets;
    std::string_view tail;
    std::uint64_t count = 1;
};

std::string padded_host_number(std::uint64_t number, std::size_t width) {
    return fmt::format("{:0{}}", number, std::max<std::size_t>(width, 1));
}

std::optional<std::uint64_t> host_number(std::string_view digits) {
    if (digits.size() > longest_host_number || digits.find_first_not_of(decimal_digits) != std::string_view::npos) {
        return std::nullopt;
    }
    return parse_unsigned(digits);
}

Failure too_many_hosts() {
    return fail_usage("it has more than {} names", host_limit);
}

Result<HostRange> parse_host_range(std::string_view text) {
    std::string_view rest = text;
    const std::string_view low = trim(take_until(rest, '-'));
    const auto first = host_number(low);
    const auto last = trim(rest).empty() ? first : host_number(trim(rest));
    if (!first || !last)
        return fail_usage("\"{}\" is neither a number nor a range such as 1-8", fit_width(printable(text), 40));
    if (*last < *first) return fail_usage("the range {}-{} runs backwards", *first, *last);
    if (*last - *first >= host_limit) return too_many_hosts();
    return HostRange{*first, *last, low.size()};
}

Result<HostPattern> parse_host_pattern(std::string_view item) {
    HostPattern pattern;
    std::size_t longest = 0;
    for (std::size_t open = 0; (open = item.find_first_of("[]")) != std::string_view::npos;) {
        const std::size_t close = item.find_first_of("[]", open + 1);
        if (item[open] != '[' || close == std::string_view::npos || item[close] != ']') {
            return fail_usage("its brackets do not pair up");
        }
        HostBracket bracket{item.substr(0, open), {}};
        std::uint64_t count = 0;
        for (const std::string_view text : split(item.substr(open + 1, close - open - 1), ',')) {
            const auto range = parse_host_range(text);
            if (!range) return pass_on(range);
            count += range->last - range->first + 1;
            bracket.ranges.push_back(*range);
        }
        if (count == 0) return fail_usage("it has empty brackets");
        if (count > host_limit || pattern.count * count > host_limit) return too_many_hosts();
        pattern.count *= count;
        longest += open + longest_host_number;
        pattern.brackets.push_back(std::move(bracket));
        item.remove_prefix(close + 1);
    }
    if (longest + item.size() > longest_listed_name) return fail_usage("a name in it is too long");
    pattern.tail = item;
    return pattern;
}

std::string_view take_host_item(std::string_view& list) {
    bool inside = false;
    std::size_t end = 0;
    for (; end < list.size(); ++end) {
        if (list[end] == '[' || list[end] == ']') inside = list[end] == '[';
        if (!inside && std::string_view(", \t\r\n").find(list[end]) != std::string_view::npos) break;
    }
    const std::string_view item = list.substr(0, end);
    list.remove_prefix(std::min(end + 1, list.size()));
    return item;
}

std::vector<std::string> spell_out(const HostBracket& bracket) {
    std::vector<std::string> texts;
    for (const HostRange& range : bracket.ranges) {
        for (std::uint64_t number = range.first; number <= range.last; ++number) {
            texts.push_back(std::string(bracket.before) + padded_host_number(number, range.width));
        }
    }
    return texts;
}

/// Slurm turns the last bracket fastest, and then the others from the left.
void expand_host_pattern(const HostPattern& pattern, std::vector<std::string>& hosts) {
    auto parts = mapped(pattern.brackets, spell_out);
    for (std::uint64_t position = 0; position < pattern.count; ++position) {
        std::string name;
        if (!parts.empty()) {
            std::uint64_t rest = position / parts.back().size();
            for (std::size_t part = 0; part + 1 < parts.size(); ++part) {
                name += parts[part][rest % parts[part].size()];
                rest /= parts[part].size();
            }
            name += parts.back()[position % parts.back().size()];
        }
        hosts.push_back(std::move(name += pattern.tail));
    }
}

struct NumberedHost {
    std::string_view stem;
    std::string_view digits; // empty where the name ends in no usable number

    auto order() const { return std::tuple(stem, digits.size(), digits); }
};

NumberedHost split_host_number(std::string_view name) {
    const std::size_t start = name.find_last_not_of(decimal_digits) + 1;
    if (name.size() - start > longest_host_number) return {name, {}};
    return {name.substr(0, start), name.substr(start)};
}

/// "n[1-3,7]" for sorted hosts of one stem.
std::string compress_host_group(std::span<const NumberedHost> group) {
    if (group.size() == 1) return fmt::format("{}{}", group[0].stem, group[0].digits);
    std::vector<std::string> ranges;
    for (std::size_t first = 0, last = 0; first < group.size(); first = ++last) {
        const std::size_t width = group[first].digits.size();
        while (last + 1 < group.size() &&
               group[last + 1].digits == padded_host_number(*host_number(group[last].digits) + 1, width)) {
            ++last;
        }
        ranges.emplace_back(group[first].digits);
        if (last > first) ranges.back().append("-").append(group[last].digits);
    }
    return fmt::format("{}[{}]", group[0].stem, join(ranges, ","));
}

} // namespace

Result<std::vector<std::string>> expand_host_list(std::string_view list) {
    std::vector<HostPattern> patterns;
    std::uint64_t total = 0;
    for (std::string_view rest = list; !rest.empty();) {
        const std::string_view item = take_host_item(rest);
        if (item.empty()) continue;
        auto pattern = parse_host_pattern(item);
        total += pattern ? pattern->count : 0;
        if (total > host_limit) pattern = too_many_hosts();
        if (!pattern) {
            return fail_usage("cannot use the host list \"{}\": {}",
                              fit_width(printable(list.substr(0, 200)), 60, "..."), pattern.error().message);
        }
        patterns.push_back(std::move(*pattern));
    }
    std::vector<std::string> hosts;
    hosts.reserve(total);
    for (const HostPattern& pattern : patterns) expand_host_pattern(pattern, hosts);
    return hosts;
}

std::string compress_host_list(std::vector<std::string> hosts) {
    hosts = sorted_set(std::move(hosts));
    auto names = mapped(hosts, split_host_number);
    std::sort(names.begin(), names.end(),
              [](const auto& left, const auto& right) { return left.order() < right.order(); });

    std::vector<std::string> groups;
    for (std::size_t first = 0, end = 0; first < names.size(); first = end) {
        end = first + 1;
        while (!names[first].digits.empty() && end < names.size() && names[end].stem == names[first].stem) ++end;
        groups.push_back(compress_host_group(std::span(names).subspan(first, end - first)));
    }
    return join(groups, ",");
}

bool is_host_name(std::string_view name) {
    const auto allowed = [](char c) {
        return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' || c == '_' ||
               c == '-';
    };
    return !name.empty() && name.size() <= 255 && name[0] != '-' && std::ranges::all_of(name, allowed);
}

} // namespace gpuward

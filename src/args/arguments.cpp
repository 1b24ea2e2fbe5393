#include "args/arguments.hpp"

#include "base/text.hpp"

namespace gpuward::args {
namespace {

template <class T>
Result<std::optional<T>> named_after(std::string_view option, const Result<T>& parsed) {
    if (!parsed) return fail_usage("--{}: {}", option, parsed.error().message);
    return *parsed;
}

} // namespace

bool Arguments::has(std::string_view name) const {
    return text(name).has_value();
}

std::optional<std::string> Arguments::text(std::string_view name) const {
    std::optional<std::string> last;
    for (const auto& [option, value] : options) {
        if (option == name) last = value;
    }
    return last;
}

std::vector<std::string> Arguments::all(std::string_view name) const {
    std::vector<std::string> values;
    for (const auto& [option, value] : options) {
        if (option == name) values.push_back(value);
    }
    return values;
}

std::vector<std::string> Arguments::list(std::string_view name) const {
    std::vector<std::string> items;
    for (const std::string& value : all(name)) {
        for (const std::string_view item : split(value, ',')) {
            if (!trim(item).empty()) items.emplace_back(trim(item));
        }
    }
    return items;
}

Result<std::optional<std::int64_t>> Arguments::integer(std::string_view name, std::int64_t least,
                                                       std::int64_t most) const {
    const auto given = text(name);
    if (!given) return std::nullopt;
    const auto number = parse_signed(*given);
    if (number && *number >= least && *number <= most) return number;
    return fail_usage("--{}: '{}' is not a whole number from {} to {}", name, *given, least, most);
}

Result<std::optional<double>> Arguments::decimal(std::string_view name) const {
    const auto given = text(name);
    if (!given) return std::nullopt;
    if (const auto number = parse_decimal(*given)) return number;
    return fail_usage("--{}: '{}' is not a number", name, *given);
}

Result<std::optional<std::uint64_t>> Arguments::size(std::string_view name) const {
    const auto given = text(name);
    return given ? named_after(name, parse_size(*given)) : std::nullopt;
}

Result<std::optional<Seconds>> Arguments::duration(std::string_view name, Seconds most) const {
    const auto given = text(name);
    if (!given) return std::nullopt;
    const auto duration = parse_duration(*given);
    if (duration && *duration > most) return fail_usage("--{} may be up to {}", name, format_duration(most));
    return named_after(name, duration);
}

} // namespace gpuward::args

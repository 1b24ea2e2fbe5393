#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "args/spec.hpp"
#include "base/result.hpp"
#include "base/units.hpp"

namespace gpuward::args {

/// What the user typed, by each option's long name. Every error is a usage error that names the option.
struct Arguments {
    std::vector<std::pair<std::string_view, std::string>> options;
    std::vector<std::string> operands;

    bool has(std::string_view name) const;
    /// The last value given; empty where an optional value was left out. A choice comes in its declared spelling.
    std::optional<std::string> text(std::string_view name) const;
    std::vector<std::string> all(std::string_view name) const;
    /// Every value given, split at commas and trimmed.
    std::vector<std::string> list(std::string_view name) const;

    Result<std::optional<std::int64_t>> integer(std::string_view name, std::int64_t least, std::int64_t most) const;
    Result<std::optional<double>> decimal(std::string_view name) const;
    Result<std::optional<std::uint64_t>> size(std::string_view name) const;
    Result<std::optional<Seconds>> duration(std::string_view name, Seconds most = Seconds::max()) const;
};

/// An optional value is taken after "=", or from the next word if that is a duration or one of its choices.
Result<Arguments> parse(const Spec& spec, std::span<const Option> shared, std::span<const std::string> words);

} // namespace gpuward::args

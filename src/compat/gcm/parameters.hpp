#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "args/spec.hpp"
#include "config/toml.hpp"

namespace gpuward::gcm {

enum class Kind : std::uint8_t { text, count, number, boolean, list };

/// One of GCM's options, which its config file can set too.
struct Parameter {
    args::Option option;
    Kind kind = Kind::text;
    std::string_view fallback{};
    std::string_view key{};  // in the file, where that is not the flag with underscores
    std::string_view sets{}; // the value that a flag stands for, where that is not "true"
};

/// Checked values by key: the command line's, else the file's, else the defaults.
class Values {
public:
    /// `positionals` are the keys of the operands, in order.
    static Result<Values> read(std::span<const Parameter> parameters, std::span<const std::string_view> positionals,
                               std::span<const std::string> words, const config::Toml* table);

    bool has(std::string_view key) const { return !list(key).empty(); }
    const std::vector<std::string>& list(std::string_view key) const;
    std::string text(std::string_view key) const { return has(key) ? list(key).back() : ""; }
    std::optional<double> number(std::string_view key) const;
    std::int64_t count(std::string_view key) const { return static_cast<std::int64_t>(number(key).value_or(0)); }
    bool is_on(std::string_view key) const;

private:
    std::map<std::string, std::vector<std::string>, std::less<>> values_;
};

std::vector<args::Option> options_of(std::span<const Parameter> parameters);
/// A key's one value, or its array's. `table` may be null.
std::vector<std::string> values_in_file(const config::Toml* table, std::string_view key);

} // namespace gpuward::gcm

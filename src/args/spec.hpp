#pragma once

#include <span>
#include <string_view>

// A command line as data. Parsing, --help, the man page and shell completions all come from it.
namespace gpuward::args {

struct Option {
    std::string_view name;    // without the dashes
    char letter = 0;          // the short form, if any
    std::string_view value;   // "FILE"; "[WHEN]" where it may be left out; "a|b" for choices; empty for a flag
    std::string_view help;    // empty hides the option
    std::string_view alias{}; // a second long name

    constexpr bool is_flag() const { return value.empty(); }
    constexpr bool value_is_optional() const { return value.starts_with('['); }
    constexpr bool needs_value() const { return !is_flag() && !value_is_optional(); }
};

struct Example {
    std::string_view command;
    std::string_view meaning;
};

enum class Operands : unsigned char {
    none,
    words,        // mixed freely with options
    command_line, // the first one ends our options
};

struct Spec {
    std::string_view name;
    std::string_view summary;
    std::string_view operand_usage{}; // "[NAME...]"
    Operands operands = Operands::none;
    std::string_view description{};
    std::span<const Option> options{};
    std::span<const Example> examples{};
};

} // namespace gpuward::args

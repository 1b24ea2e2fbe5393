#include "args/help.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace gpuward::args {

std::vector<std::string_view> choices_of(const Option& option) {
    std::string_view value = option.value;
    if (option.value_is_optional()) value = value.substr(1, value.size() - 2);
    const bool has_placeholder = to_lower(value) != value;
    return contains(value, "|") && !has_placeholder ? split(value, '|') : std::vector<std::string_view>();
}

std::string option_lines(std::span<const Option> options) {
    constexpr std::size_t help_column = 28;
    std::string text;
    for (const Option& option : options) {
        if (option.help.empty()) continue;
        std::string usage = option.letter != 0 ? fmt::format("  -{}, ", option.letter) : std::string(6, ' ');
        usage += fmt::format("--{}{}{}", option.name, option.is_flag() ? "" : " ", option.value);
        const bool fits = usage.size() + 2 <= help_column;
        usage += fits ? std::string(help_column - usage.size(), ' ') : '\n' + std::string(help_column, ' ');
        text += usage + wrap(option.help, help_column) + '\n';
    }
    return text;
}

std::string example_lines(std::span<const Example> examples) {
    std::string text;
    for (const Example& example : examples) {
        text += fmt::format("  {}\n      {}\n", example.command, wrap(example.meaning, 6));
    }
    return text;
}

std::string help_text(std::string_view program, const Spec& spec, std::span<const Option> shared) {
    std::string text = fmt::format("Usage: {} {} [options]{}{}\n", program, spec.name,
                                   spec.operand_usage.empty() ? "" : " ", spec.operand_usage);
    if (!spec.summary.empty()) text += fmt::format("\n{}\n", wrap(spec.summary, 0));
    if (!spec.description.empty()) text += fmt::format("\n{}\n", wrap(spec.description, 0));
    if (!spec.options.empty()) text += "\nOptions:\n" + option_lines(spec.options);
    if (!spec.examples.empty()) text += "\nExamples:\n" + example_lines(spec.examples);
    if (!shared.empty()) text += "\nOptions of every command:\n" + option_lines(shared);
    return text;
}

} // namespace gpuward::args

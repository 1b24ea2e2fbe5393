#include "args/completion.hpp"

#include <fmt/core.h>

#include "args/help.hpp"
#include "base/lists.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"

namespace gpuward::args {
namespace {

std::vector<Option> shown_options(std::span<const Option> own, std::span<const Option> shared = {}) {
    std::vector<Option> shown;
    for (const auto options : {own, shared}) {
        for (const Option& option : options) {
            if (!option.help.empty()) shown.push_back(option);
        }
    }
    return shown;
}

std::string command_names(const ProgramSpec& program, std::string_view separator) {
    auto names = mapped(program.commands, &Spec::name);
    return join(names, separator);
}

std::string backslashed(std::string_view text, std::string_view special) {
    std::string escaped;
    for (const char byte : text) {
        if (special.find(byte) != std::string_view::npos) escaped += '\\';
        escaped += byte;
    }
    return escaped;
}

std::string bash_case(std::string_view command, const std::vector<Option>& options, std::string_view operands) {
    std::string names;
    std::string values;
    for (const Option& option : options) {
        names += fmt::format(" --{}", option.name);
        if (!option.needs_value()) continue;
        values += fmt::format(" --{}) words='{}' ;;", option.name, join(choices_of(option), " "));
    }
    return fmt::format("    {}) case $previous in{} *) words='{}'; [[ $current == -* ]] && words='{}' ;; esac ;;\n",
                       command, values, operands, trim(names));
}

std::string zsh_options(const std::vector<Option>& options) {
    std::string text;
    for (const Option& option : options) {
        const auto choices = choices_of(option);
        const bool optional = option.value_is_optional();
        const char* joiner = option.needs_value() ? "=" : optional ? "=-" : "";
        std::string spec = fmt::format("*--{}{}[{}]", option.name, joiner, backslashed(option.help, "[]:\\"));
        if (!option.is_flag()) {
            spec += fmt::format("{}value:{}", optional ? "::" : ":",
                                choices.empty() ? "_files" : '(' + join(choices, " ") + ')');
        }
        text += " \\\n        " + shell_word(spec);
    }
    return text;
}

std::string fish_text(std::string_view text) {
    return '\'' + backslashed(text, "'\\") + '\'';
}

std::string fish_options(std::string_view prefix, const std::vector<Option>& options) {
    std::string text;
    for (const Option& option : options) {
        text += fmt::format("{} -l {}", prefix, option.name);
        if (option.letter != 0) text += fmt::format(" -s {}", option.letter);
        if (option.needs_value()) text += " -r";
        if (const auto choices = choices_of(option); !choices.empty())
            text += " -f -a " + fish_text(join(choices, " "));
        text += " -d " + fish_text(option.help) + '\n';
    }
    return text;
}

} // namespace

std::string bash_completion(const ProgramSpec& program) {
    std::string cases;
    for (const Spec& command : program.commands) {
        const std::string operands = command.name == "help" ? command_names(program, " ") : "";
        cases += bash_case(command.name, shown_options(command.options, program.shared), operands);
    }
    cases += bash_case("*", shown_options(program.shared), command_names(program, " "));
    return fmt::format(R"sh(_{0}() {{
    local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} command= word words
    for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
        case $word in
        --) return ;;
        {1}) [[ -z $command || $command == demo ]] && command=$word ;;
        esac
    done
    case $command in
{2}    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}}
complete -o default -F _{0} {0}
)sh",
                       program.name, command_names(program, "|"), cases);
}

std::string zsh_completion(const ProgramSpec& program) {
    std::string commands;
    std::string cases;
    for (const Spec& command : program.commands) {
        commands += "\n    " + shell_word(fmt::format("{}:{}", command.name, command.summary));
        cases += fmt::format("    {}) _arguments -S{} '*:argument:_default' ;;\n", command.name,
                             zsh_options(shown_options(command.options, program.shared)));
    }
    return fmt::format(R"sh(#compdef {0}
local state line
local -a subcommands=({1}
)
_arguments -C{2} '1:command:->command' '*::argument:->argument'
case $state in
command) _describe command subcommands ;;
argument)
    case $words[1] in
{3}    esac ;;
esac
)sh",
                       program.name, commands, zsh_options(shown_options(program.shared)), cases);
}

std::string fish_completion(const ProgramSpec& program) {
    const std::string complete = fmt::format("complete -c {}", program.name);
    std::string text = fish_options(complete, shown_options(program.shared));
    for (const Spec& command : program.commands) {
        text += fmt::format("{} -f -n __fish_use_subcommand -a {} -d {}\n", complete, command.name,
                            fish_text(command.summary));
        text += fish_options(fmt::format("{} -n '__fish_seen_subcommand_from {}'", complete, command.name),
                             shown_options(command.options));
    }
    return text;
}

} // namespace gpuward::args

#include <fmt/core.h>

#include "args/completion.hpp"

namespace gpuward::args {
namespace {

std::string roff(std::string_view text) {
    std::string escaped = "\\&"; // so that a leading dot or quote starts no request
    for (const char byte : text) {
        switch (byte) {
        case '\\': escaped += "\\e"; break;
        case '-': escaped += "\\-"; break;
        case '\'': escaped += "\\(aq"; break;
        case '\n': escaped += "\n.br\n\\&"; break;
        default: escaped += byte;
        }
    }
    return escaped;
}

std::string roff_options(std::span<const Option> options) {
    std::string text;
    for (const Option& option : options) {
        if (option.help.empty()) continue;
        const std::string letter = option.letter != 0 ? fmt::format("\\-{}, ", option.letter) : "";
        text += fmt::format(".TP\n\\fB{}\\-\\-{}\\fR \\fI{}\\fR\n{}\n", letter, roff(option.name), roff(option.value),
                            roff(option.help));
    }
    return text;
}

std::string roff_command(std::string_view program, const Spec& command) {
    std::string text =
        fmt::format(".SS {} {} {}\n{}\n", program, command.name, roff(command.operand_usage), roff(command.summary));
    if (!command.description.empty()) text += fmt::format(".PP\n{}\n", roff(command.description));
    text += roff_options(command.options);
    if (!command.examples.empty()) text += ".PP\nExamples:\n";
    for (const Example& example : command.examples) {
        text += fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff(example.command), roff(example.meaning));
    }
    return text;
}

} // namespace

std::string manual_page(const ProgramSpec& program) {
    std::string text = fmt::format(
        ".TH {0} 1 \"\" \"{0} {1}\"\n.nh\n.ad l\n.SH NAME\n{0} \\- {2}\n.SH SYNOPSIS\n"
        "\\fB{0}\\fR [\\fICOMMAND\\fR] [\\fIoptions\\fR]\n.SH OPTIONS\n",
        program.name, program.version, program.summary);
    text += roff_options(program.shared) + ".SH COMMANDS\n";
    for (const Spec& command : program.commands) text += roff_command(program.name, command);
    return text;
}

} // namespace gpuward::args

#include "args/completion.hpp"
#include "cli/command.hpp"
#include "os/files.hpp"
#include "version.hpp"

namespace gpuward::cli::generate_cli {

constexpr args::Example examples[] = {
    {"source <(gpuward generate bash)", "complete commands and options in this shell"},
    {"gpuward generate man | man -l -", "read the manual page without installing it"},
};

constexpr std::pair<std::string_view, std::string (*)(const args::ProgramSpec&)> generators[] = {
    {"bash", args::bash_completion},
    {"zsh", args::zsh_completion},
    {"fish", args::fish_completion},
    {"man", args::manual_page},
};

Result<int> run(Context& /*context*/, const args::Arguments& arguments) {
    args::ProgramSpec program{
        "gpuward", version, "who holds each GPU, which one a process gets, and node health", {}, global_options()};
    for (const Command* command : all_commands()) {
        if (!command->spec.summary.empty()) program.commands.push_back(command->spec);
    }
    for (const auto& [name, generator] : generators) {
        if (arguments.operands.size() != 1 || arguments.operands.front() != name) continue;
        os::print(generator(program));
        return 0;
    }
    return fail_usage("say what to generate: bash, zsh, fish or man");
}

extern const Command definition{
    {.name = "generate",
     .summary = "print shell completions or the manual page",
     .operand_usage = "bash|zsh|fish|man",
     .operands = args::Operands::words,
     .examples = examples},
    run,
};

} // namespace gpuward::cli::generate_cli

#include "args/help.hpp"

#include "base/text.hpp"
#include "cli/command.hpp"
#include "os/files.hpp"

namespace gpuward::cli::help_cli {

constexpr args::Example examples[] = {
    {"gpuward", "every GPU, and who is on it"},
    {"gpuward run -n 2 -- python train.py", "start a command on two idle GPUs"},
    {"gpuward check --idle", "is this node fit for the next job?"},
    {"gpuward demo top", "try any command on a simulated node"},
    {"gpuward help run", "a command's options and examples"},
};

std::string overview() {
    constexpr std::size_t summary_column = 15;
    std::string text =
        "Usage: gpuward [COMMAND] [options]\n\n"
        "Who holds each GPU, which one a process gets, and whether the node is healthy.\n";
    for (const CommandGroup& group : command_groups()) {
        text += fmt::format("\n{}\n", group.question);
        for (const Command* command : group.commands) {
            const args::Spec& spec = command->spec;
            if (!spec.summary.empty())
                text += fmt::format("  {:13}{}\n", spec.name, wrap(spec.summary, summary_column));
        }
    }
    return text + "\nOptions of every command:\n" + args::option_lines(global_options()) + "\nExamples:\n" +
           args::example_lines(examples);
}

Result<int> run(Context& /*context*/, const args::Arguments& arguments) {
    if (arguments.operands.empty()) {
        os::print(overview());
        return 0;
    }
    const auto command = find_command(arguments.operands.front());
    if (!command) return pass_on(command);
    os::print(args::help_text("gpuward", (*command)->spec, global_options()));
    return 0;
}

extern const Command definition{
    {.name = "help",
     .summary = "show the commands, or one command's options",
     .operand_usage = "[COMMAND]",
     .operands = args::Operands::words,
     .examples = examples},
    run,
};

} // namespace gpuward::cli::help_cli

#pragma once

#include <span>
#include <vector>

#include "args/arguments.hpp"
#include "cli/context.hpp"

namespace gpuward::cli {

struct Command {
    args::Spec spec;
    /// Returns the exit code. An error is printed, and exits with one of the two below.
    Result<int> (*run)(Context& context, const args::Arguments& arguments);
    int failure_exit = 1;
    int usage_exit = 2;
    /// Set where the command has its own way to tell of a --config file that is missing.
    bool answers_for_config = false;
};

/// Nagios's code for no verdict, which the commands that judge give for a failure and for wrong usage alike.
constexpr int unknown_exit = 3;

constexpr args::Option gpus_option{
    "gpus", 'g', "SELECTORS", "only these GPUs: 3, 0-3, all, hip:2, cuda:2, node:4, renderD130, 03:00.0, GPU-4344e78b",
    "gpu"};

struct CommandGroup {
    std::string_view question; // which they answer
    std::span<const Command* const> commands;
};

/// In the order that help lists them. A command with no summary is hidden.
std::span<const CommandGroup> command_groups();
std::vector<const Command*> all_commands();

/// The error offers the nearest name.
Result<const Command*> find_command(std::string_view name);

/// Options that every command takes, before or after its name.
std::span<const args::Option> global_options();

/// Runs a command line, less the program's name, and returns the exit code.
int dispatch(Context& context, std::span<const std::string> words);

} // namespace gpuward::cli

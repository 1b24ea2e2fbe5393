#include <array>

#include "cli/command.hpp"

namespace gpuward::cli {

// Each command has a namespace of its own, because the unity build compiles them as one file.
// clang-format off
namespace status_cli { extern const Command definition; }
namespace top_cli { extern const Command definition; }
namespace ps_cli { extern const Command definition; }
namespace query_cli { extern const Command definition; }
namespace ids_cli { extern const Command definition; }
namespace topo_cli { extern const Command definition; }
namespace visible_cli { extern const Command definition; }
namespace free_cli { extern const Command definition; }
namespace run_cli { extern const Command definition; }
namespace queue_cli { extern const Command definition; }
namespace env_cli { extern const Command definition; }
namespace audit_cli { extern const Command definition; }
namespace check_cli { extern const Command definition; }
namespace selftest_cli { extern const Command definition; }
namespace config_cli { extern const Command definition; }
namespace reap_cli { extern const Command definition; }
namespace slurm_cli { extern const Command definition; }
namespace collectives_cli { extern const Command definition; }
namespace fleet_cli { extern const Command definition; }
namespace monitor_cli { extern const Command definition; }
namespace history_cli { extern const Command definition; }
namespace job_cli { extern const Command definition; }
namespace demo_cli { extern const Command definition; }
namespace capture_cli { extern const Command definition; }
namespace generate_cli { extern const Command definition; }
namespace help_cli { extern const Command definition; }
namespace nvidia_smi_cli { extern const Command definition; }

constexpr std::array seeing_commands{
    &status_cli::definition,
    &top_cli::definition,
    &ps_cli::definition,
    &query_cli::definition,
    &ids_cli::definition,
    &topo_cli::definition,
};
constexpr std::array taking_commands{
    &free_cli::definition,
    &run_cli::definition,
    &queue_cli::definition,
    &env_cli::definition,
    &visible_cli::definition,
    &audit_cli::definition,
};
constexpr std::array checking_commands{
    &check_cli::definition,
    &selftest_cli::definition,
    &reap_cli::definition,
    &slurm_cli::definition,
    &collectives_cli::definition,
    &fleet_cli::definition,
    &config_cli::definition,
};
constexpr std::array recalling_commands{
    &job_cli::definition,
    &history_cli::definition,
    &monitor_cli::definition,
};
constexpr std::array trying_commands{
    &demo_cli::definition,
    &capture_cli::definition,
};
constexpr std::array learning_commands{
    &help_cli::definition,
    &generate_cli::definition,
    &nvidia_smi_cli::definition,
};

std::span<const CommandGroup> command_groups() {
    static constexpr CommandGroup groups[] = {
        {"Who is on each GPU?", seeing_commands},
        {"Can I have a GPU, which one is it, and did my job stay on it?", taking_commands},
        {"Is this node, or this fleet, fit for the next job?", checking_commands},
        {"What happened, and to whose job?", recalling_commands},
        {"Can I try it, or report a fault, without the hardware?", trying_commands},
        {"How is it used?", learning_commands},
    };
    return groups;
}
// clang-format on

std::vector<const Command*> all_commands() {
    std::vector<const Command*> commands;
    for (const CommandGroup& group : command_groups())
        commands.insert(commands.end(), group.commands.begin(), group.commands.end());
    return commands;
}

} // namespace gpuward::cli

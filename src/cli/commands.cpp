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

std::span<const Command* const> all_commands() {
    static constexpr std::array commands{
        &status_cli::definition,
        &top_cli::definition,
        &ps_cli::definition,
        &query_cli::definition,
        &ids_cli::definition,
        &topo_cli::definition,
        &visible_cli::definition,
        &free_cli::definition,
        &run_cli::definition,
        &queue_cli::definition,
        &env_cli::definition,
        &audit_cli::definition,
        &check_cli::definition,
        &selftest_cli::definition,
        &config_cli::definition,
        &reap_cli::definition,
        &slurm_cli::definition,
        &collectives_cli::definition,
        &fleet_cli::definition,
        &monitor_cli::definition,
        &history_cli::definition,
        &job_cli::definition,
        &demo_cli::definition,
        &capture_cli::definition,
        &generate_cli::definition,
        &help_cli::definition,
        &nvidia_smi_cli::definition,
    };
    return commands;
}
// clang-format on

} // namespace gpuward::cli

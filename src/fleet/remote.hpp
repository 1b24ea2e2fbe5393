#pragma once

#include <optional>

#include "fleet/fleet.hpp"
#include "os/launch.hpp"

namespace gpuward::fleet {

enum class Via : std::uint8_t { ssh, srun };

struct RemoteChecks {
    Hosts hosts;
    std::optional<Via> via{}; // by default srun for the allocation's hosts, and ssh for the rest
    std::string program{};    // gpuward's path on the nodes
    std::vector<std::string> check_arguments{};
    std::vector<std::string> ssh_command{"ssh"};
    Environment caller{};
    std::size_t parallel = 64;
    Seconds time_limit{60};
};

/// Returns one command for each host, in order.
Result<std::vector<std::vector<std::string>>> remote_commands(const RemoteChecks& checks);

/// Afterwards every host is in `fleet`, with a report or as silent. Shows its progress on standard error.
Result<> run_remote_checks(const RemoteChecks& checks, Fleet& fleet);

} // namespace gpuward::fleet

#pragma once

#include <optional>

#include "args/arguments.hpp"
#include "config/host_file.hpp"

namespace gpuward::cli {

constexpr args::Option hosts_option{"hosts", 'w', "LIST", "hosts in Slurm's syntax, such as 'n[01-16]', or a host file",
                                    "nodelist"};
constexpr args::Option host_file_option{"hostfile", 0, "FILE", "hosts from a file, one name or list to a line",
                                        "host-file"};

/// What --hosts and --hostfile name; nothing where neither is given.
Result<std::optional<Hosts>> named_hosts(const args::Arguments& arguments);

/// The words of every use of an option that takes a command line's worth of them.
Result<std::vector<std::string>> words_of_option(const args::Arguments& arguments, std::string_view name);

} // namespace gpuward::cli

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/environment.hpp"
#include "base/host_list.hpp"
#include "base/result.hpp"

// Every list that comes from here is in the order given, has each host once, and holds only safe host names.
namespace gpuward::config {

/// In Slurm's syntax.
Result<Hosts> hosts_from_list(std::string_view list);

/// Names or lists, on any number of lines. Comments, a heading and MPI's slot counts are passed over.
Result<Hosts> parse_host_file(std::string_view text, std::string_view file_name);
Result<Hosts> hosts_from_file(const std::string& path);

/// A list, or else a file: one that is written with '/' or '@', or that exists and does not end as node names do.
Result<Hosts> hosts_from_argument(const std::string& argument);

/// The node list of the Slurm allocation that we are in.
std::optional<std::string_view> allocation_of(const Environment& environment);

} // namespace gpuward::config

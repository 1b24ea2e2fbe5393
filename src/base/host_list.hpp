#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

// Slurm's notation for many names, "n[01-04,7],login1". gres.conf writes device files the same way.
namespace gpuward {

using Hosts = std::vector<std::string>;

constexpr std::size_t host_limit = 65'536;

/// In Slurm's order, duplicates kept. Commas and white space separate items. A list of more than `host_limit` names
/// is refused before it is expanded. Errors are usage errors.
Result<std::vector<std::string>> expand_host_list(std::string_view list);

/// Sorted and without duplicates, in a form that every Slurm version expands to the same set.
std::string compress_host_list(std::vector<std::string> hosts);

/// Letters, digits, '.', '_' and '-', and not starting with '-': safe as an argument of ssh, mpirun or scontrol.
bool is_host_name(std::string_view name);

} // namespace gpuward

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/slurm_file.hpp"
#include "model/gres.hpp"

// Reading Slurm's gres.conf.
namespace gpuward::config {

/// The GPU lines that apply to `node`.
Result<Gres> parse_gres(std::string_view text, const std::string& file, std::string_view node,
                        const TextSource& included);

/// `file` where it is not empty; else the first gres.conf beside SLURM_CONF (on the machine only) or in Slurm's usual
/// folders below `root`. Nothing where there is none.
Result<std::optional<Gres>> load_gres(const os::Folder& root, const std::string& file, std::string_view node);

/// Slurm's name for this node: SLURMD_NODENAME, or else `host` up to its first dot.
std::string slurm_node_name(std::string_view host);

} // namespace gpuward::config

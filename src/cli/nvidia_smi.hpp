#pragma once

#include "cli/context.hpp"

namespace gpuward::cli::nvidia_smi_cli {

/// Answers one of nvidia-smi's --query options, with gpuward's own indexes, errors and exit codes.
Result<int> run_query(Context& context, const args::Arguments& arguments);

/// The program under the name nvidia-smi, with that program's errors and exit codes.
int link_main(Context& context, std::span<const std::string> words);

} // namespace gpuward::cli::nvidia_smi_cli

#pragma once

#include <span>
#include <string>

#include "cli/context.hpp"
#include "slurm/hook.hpp"

namespace gpuward::cli {

/// `gpuward slurm HOOK WORDS...`, for slurm.conf, which can name a program but give it no arguments.
int run_slurm_hook(Context& context, slurm::Hook hook, std::span<const std::string> words);

template <slurm::Hook hook>
int slurm_hook_main(Context& context, std::span<const std::string> words) {
    return run_slurm_hook(context, hook, words);
}

} // namespace gpuward::cli

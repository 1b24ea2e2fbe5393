#pragma once

#include <string>

#include "base/result.hpp"
#include "base/rounding.hpp"
#include "base/units.hpp"

namespace gpuward::slurm {

/// srun's --time, a little past our own limit: it ends the step even if srun is killed before it can.
inline std::string srun_time_option(Seconds time_limit) {
    return fmt::format("--time={}", static_cast<long>(rounded_up(time_limit.count() / 60)) + 1);
}

} // namespace gpuward::slurm

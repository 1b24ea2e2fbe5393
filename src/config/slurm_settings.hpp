#pragma once

#include <cstdint>
#include <string>

#include "base/units.hpp"

namespace gpuward::config {

/// The [slurm] table. keys.cpp says what each member means.
struct SlurmSettings {
    std::string mode = "enforce";
    Seconds settle{10};
    bool kill = false;
    bool resume = false;
    std::int64_t max_resumes_per_day = 2;
    std::string log_file;
    std::string gres_conf;
    std::string scontrol;
};

} // namespace gpuward::config

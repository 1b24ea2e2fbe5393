#pragma once

#include <map>

#include "model/process_key.hpp"

namespace gpuward::timeline {

/// How much CPU each process has used lately.
class CpuMeter {
public:
    void add(const std::vector<Process>& processes);
    /// Between its last two readings that were far enough apart; 100 is one core.
    std::optional<double> percent(const Process& process) const;

private:
    struct CpuUse {
        double age_s = 0, cpu_time_s = 0;
        std::optional<double> percent;
    };

    std::map<ProcessKey, CpuUse> uses_;
};

} // namespace gpuward::timeline

#pragma once

#include <map>
#include <string>

#include "actions/audit/peaks.hpp"
#include "history/moment.hpp"
#include "timeline/meters.hpp"

namespace gpuward::audit {

/// Each GPU's own load, memory and energy over the run, whoever caused them.
class GpuMeters {
public:
    /// `length` is the time that the sample stands for.
    void add(const Snapshot& snapshot, Seconds elapsed, Seconds length);
    /// Gives the report the GPUs that are in the ledger, and their energy.
    void fill(AuditReport& report, const Peaks& peaks) const;

private:
    struct GpuMeter {
        std::string device_id;
        GpuReport report; // with what the GPU alone can tell
        timeline::Mean busy_percent;
        history::TimeShare idle_percent, working_busy_percent;
        timeline::EnergyMeter energy;
    };

    std::map<std::string, GpuMeter> meters_; // by id
};

} // namespace gpuward::audit

#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "model/process_key.hpp"
#include "model/snapshot.hpp"

namespace gpuward::tui {

/// Fractions from 0 to 1, oldest first, with a gap where there was no reading.
using Series = std::deque<std::optional<double>>;

struct DeviceHistory {
    Series busy, memory;
};

/// What only a run of snapshots can tell.
class History {
public:
    void add(const Snapshot& snapshot);

    /// The device must be in the latest snapshot.
    const DeviceHistory& of(const Gpu& gpu) const { return devices_.at(gpu.device_id()); }
    /// Between its last two readings; 100 is one core.
    std::optional<double> cpu_percent(const Process& process) const;

private:
    struct CpuUse {
        double age_s = 0, cpu_time_s = 0;
        std::optional<double> percent;
    };

    void add_devices(const Snapshot& snapshot);
    void add_processes(const Snapshot& snapshot);

    std::map<std::string, DeviceHistory> devices_;
    std::map<ProcessKey, CpuUse> processes_;
};

} // namespace gpuward::tui

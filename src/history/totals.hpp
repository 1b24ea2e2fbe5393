#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/history_report.hpp"

namespace gpuward::history {

/// Adds up stretches by user or by job. One that crosses an end of the period counts by its share of GPU time.
class Totals {
public:
    /// `report` gives the period, the gaps and what to add up by.
    explicit Totals(const HistoryReport& report) : report_(report) {}

    /// `holds` are those of its holds that are on the chosen GPUs.
    void add(const Stretch& stretch, const std::vector<const GpuHold*>& holds);
    /// The largest first.
    std::vector<UseTotal> result() const;

private:
    struct Sum {
        UseTotal total;
        bool was_seen = false;
        double used_s = 0, watched_allocation_s = 0, used_allocation_s = 0;
        bool knows_idle = false, knows_energy = false;
        double idle_s = 0, energy_j = 0;
    };

    const HistoryReport& report_;
    std::map<std::pair<WorkloadKind, std::string>, Sum> sums_;
};

} // namespace gpuward::history

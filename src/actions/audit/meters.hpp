#pragma once

#include <map>
#include <string>

#include "actions/audit/ledger.hpp"
#include "actions/audit/report.hpp"

namespace gpuward::audit {

/// Each GPU's own load, memory and energy over the run, whoever caused them.
class Meters {
public:
    void add(const Snapshot& snapshot, Seconds elapsed);
    /// Gives the report the GPUs that are in the ledger, and their energy.
    void fill(Report& report, const Ledger& ledger) const;

private:
    /// The area under a reading, with straight lines between samples.
    class Area {
    public:
        void add(const Reading<double>& value, Seconds elapsed);
        Reading<double> mean() const;

    private:
        Reading<double> last_;
        Seconds last_at_{0};
        double area_ = 0;
        double width_s_ = 0;
    };

    struct Meter {
        std::string device_id;
        Reading<std::string> name;
        Reading<std::uint64_t> memory_total_bytes, peak_memory_used_bytes;
        Area busy_percent, power_w;
        Reading<double> first_energy_j, last_energy_j;

        Reading<double> energy_j(Seconds elapsed) const;
    };

    std::map<std::string, Meter> meters_;
};

} // namespace gpuward::audit

#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>

#include "base/reading.hpp"
#include "base/units.hpp"
#include "model/process_key.hpp"

// Figures over time. Each is plain data, and `at` is the time since any fixed moment of the caller's choice.
namespace gpuward::timeline {

/// The greater of the two; unknown only where both are.
template <class T>
Reading<T> peak_of(const Reading<T>& left, const Reading<T>& right) {
    return left && right ? Reading(std::max(*left, *right)) : left.or_else(right);
}

/// The mean of a reading, weighted by time, with a straight line between neighbouring readings.
/// The time on either side of an unknown reading is left out.
struct Mean {
    double weighted = 0;
    Seconds measured{0};
    double unweighted = 0; // stands in until two neighbouring readings are known
    std::uint64_t readings = 0;
    Reading<double> peak, last;
    Seconds last_at{0};

    void add(const Reading<double>& reading, Seconds at);
    /// Leaves out the time until the next reading.
    void interrupt() { last = {}; }
    /// Pools the totals of another, such as a second GPU's.
    Mean& operator+=(const Mean& other);
    Reading<double> value() const;
};

/// Energy over a span of time, not all of which may have been measured.
struct Energy {
    double measured_j = 0;
    Seconds measured{0}, span{0};
    Missing gap_reason = Missing::unsupported;

    Energy& operator+=(const Energy& other);
    /// Gaps count at the mean power of the rest. It is unknown where they are over a tenth of the span.
    Reading<double> joules() const;
};

/// Sums the steps of a device's energy counter. Where there is no counter, or a step is negative or more than the
/// device could have drawn, it goes by the power. The counter need not be read in every sample.
struct EnergyMeter {
    Energy settled{};                  // up to the counter's last change, but with the whole span
    std::optional<double> counter_j{}; // at its last change
    Seconds counter_at{0};
    Mean power_w{}; // since then
    std::optional<Seconds> last_at{};
    std::optional<double> fell_from_j{}; // where the counter's last change was a fall
    Reading<double> highest_cap_w{};

    void add(const Reading<double>& counter, const Reading<double>& power, Seconds at, const Reading<double>& cap = {});
    /// Leaves out the time and the energy until the next reading.
    void interrupt() { *this = {total()}; }
    Energy total() const;
};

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

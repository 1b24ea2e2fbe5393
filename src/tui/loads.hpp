#pragma once

#include <map>
#include <optional>

#include "model/process_fields.hpp"
#include "model/process_key.hpp"
#include "timeline/sample.hpp"

namespace gpuward::tui {

struct ProcessLoad {
    Reading<double> percent;
    bool is_momentary = false; // the share of the compute units that it occupied at one instant
};

/// The loads that follow from counters, between two samples that are far enough apart.
class LoadMeters {
public:
    void add(const timeline::Sample& sample);

    /// 100 is all of its processors.
    std::optional<double> host_percent() const { return host_.percent; }
    /// By whichever measure its driver gives.
    ProcessLoad of(const ProcessRow& row) const;

private:
    /// The part that one counter has of another's rise.
    struct CounterShare {
        std::uint64_t part = 0, whole = 0;
        Clock::time_point time{};
        std::optional<double> percent{};

        CounterShare after(const CounterShare& before) const;
    };

    CounterShare host_;
    std::map<std::pair<ProcessKey, std::string>, CounterShare> engines_; // by process and GPU id
};

} // namespace gpuward::tui

#pragma once

#include <map>
#include <string>

#include "sources/collector.hpp"

namespace gpuward::exporter {

/// What queries the hardware at length, or hardly changes.
constexpr Needs slow_needs = Needs::name | Needs::board | Needs::firmware | Needs::more_memory |
                             Needs::temperature_limits | Needs::power_limits | Needs::clock_limits | Needs::ecc |
                             Needs::retired_pages | Needs::pcie | Needs::link_status | Needs::topology |
                             Needs::runtime_index;

/// A run of snapshots, in which the slow readings are taken now and then and carried over in between.
/// A GPU that is new, or has been reset, asleep or silent, gets fresh ones at once.
class Sampler {
public:
    struct Plan {
        Needs needs = all_gpu_needs | usual_process_needs;
        Seconds timeout{5};
        Seconds slow_interval{60};
    };

    /// Forks the collector's worker, so make it before starting threads.
    explicit Sampler(sources::Origin origin) : collector_(std::move(origin)) {}

    Result<Snapshot> take(const Plan& plan);
    /// When the slow readings were last taken.
    Clock::time_point slow_time() const { return slow_time_; }
    /// Has the next sample read everything.
    void forget() { remembered_.reset(); }

private:
    struct Remembered {
        std::map<std::string, Gpu> gpus; // by id
        std::vector<UnclaimedDevice> unclaimed;
    };

    Result<Snapshot> read(const Plan& plan, Needs needs);
    Result<Snapshot> read_everything(const Plan& plan);
    /// False if a GPU that answers has nothing fit to be carried over.
    bool carry_over(Snapshot& snapshot, Needs groups);

    sources::Collector collector_;
    std::optional<Remembered> remembered_;
    Clock::time_point slow_time_;
    bool may_catch_up_ = true;
};

} // namespace gpuward::exporter

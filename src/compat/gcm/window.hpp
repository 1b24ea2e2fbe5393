#pragma once

#include <array>
#include <map>

#include "compat/gcm/job_fields.hpp"
#include "model/snapshot.hpp"

namespace gpuward::gcm {

constexpr Needs window_needs = Needs::memory | Needs::busy | Needs::engines | Needs::temperature | Needs::power |
                               Needs::retired_pages | compute_process_needs;

/// The samples between two pushes, as GCM's records.
class Window {
public:
    void add(const Snapshot& snapshot, const Gpu& gpu, JobDescriber& describer);
    bool empty() const { return gpus_.empty(); }

    /// A log write for each GPU, then one metric write. `ram_share` is of the host's memory, from 0 to 1.
    void publish(Sink& sink, const std::string& host, Reading<double> ram_share) const;

private:
    static constexpr std::size_t field_count = 8;

    struct Tally {
        double highest = 0, sum = 0;
        int samples = 0;
    };
    struct Seen {
        std::int64_t index = 0;
        std::array<Tally, field_count> tallies{};
        std::map<std::int64_t, Record> jobs;
    };

    static Record device_fields(const Seen& seen);
    static Record with_means(Record record, const Seen& seen);
    Record host_fields(Reading<double> ram_share) const;

    std::map<std::string, Seen> gpus_; // by id
};

} // namespace gpuward::gcm

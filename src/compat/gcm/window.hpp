#pragma once

#include <array>
#include <map>

#include "compat/gcm/sink.hpp"
#include "sources/environment_reader.hpp"
#include "timeline/meters.hpp"
#include "timeline/sample.hpp"

namespace gpuward::gcm {

constexpr Needs window_needs = Needs::memory | Needs::busy | Needs::engines | Needs::temperature | Needs::power |
                               Needs::retired_pages | compute_process_needs;

/// The samples between two pushes, as GCM's records.
class Window {
public:
    void add(const timeline::Sample& sample, const Gpu& gpu, sources::EnvironmentReader& environments);
    bool empty() const { return gpus_.empty(); }

    /// A log write for each GPU, then one metric write. `ram_share` is of the host's memory, from 0 to 1.
    void publish(Sink& sink, const std::string& host, Reading<double> ram_share) const;

private:
    static constexpr std::size_t field_count = 8;

    struct GpuWindow {
        std::int64_t index = 0;
        std::array<timeline::Mean, field_count> fields{};
        std::map<std::int64_t, Record> jobs;
    };

    static Record device_fields(const GpuWindow& figures);
    static Record with_means(Record record, const GpuWindow& figures);
    Record host_fields(Reading<double> ram_share) const;

    std::map<std::string, GpuWindow> gpus_; // by id
};

} // namespace gpuward::gcm

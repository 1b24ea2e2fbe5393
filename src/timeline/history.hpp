#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"

namespace gpuward::timeline {

/// One value for each sample, oldest first, with a gap where there was no reading.
using Series = std::deque<std::optional<float>>;

/// The last samples of a few readings of each device, for charts.
class History {
public:
    /// By device id. Every device has the same readings, in the same order.
    using DeviceValues = std::map<std::string, std::vector<std::optional<double>>>;

    explicit History(std::size_t length) : length_(length) {}

    /// A device that is absent gets a gap, and is forgotten once it has nothing but gaps.
    void add(WallTime time, const DeviceValues& values);

    const std::deque<WallTime>& times() const { return times_; }
    /// By device id. Each series is as long as `times`.
    const std::map<std::string, std::vector<Series>>& devices() const { return devices_; }

private:
    std::size_t length_;
    std::deque<WallTime> times_;
    std::map<std::string, std::vector<Series>> devices_;
};

} // namespace gpuward::timeline

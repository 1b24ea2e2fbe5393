#pragma once

#include <array>
#include <deque>
#include <map>
#include <string>

#include "export/sample.hpp"

namespace gpuward::exporter {

/// The last few minutes of each device, so that the page opens with its charts drawn.
class History {
public:
    void add(const Sample& sample);
    std::string json(Seconds interval) const;

private:
    using Readings = std::array<float, 4>; // NaN where missing

    std::deque<WallTime> times_;
    std::map<std::string, std::deque<Readings>> devices_; // each as long as `times_`
};

} // namespace gpuward::exporter

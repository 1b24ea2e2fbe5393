#include "timeline/history.hpp"

#include <algorithm>

namespace gpuward::timeline {

void History::add(WallTime time, const DeviceValues& values) {
    const bool is_full = times_.size() == length_;
    for (const auto& [id, readings] : values) {
        if (!devices_.contains(id)) devices_[id].assign(readings.size(), Series(times_.size()));
    }
    times_.push_back(time);
    if (is_full) times_.pop_front();
    for (auto& [id, all_series] : devices_) {
        const auto readings = values.find(id);
        for (std::size_t i = 0; i < all_series.size(); ++i) {
            all_series[i].emplace_back(readings == values.end() ? std::nullopt : readings->second[i]);
            if (is_full) all_series[i].pop_front();
        }
    }
    const auto is_blank = [](const Series& series) { return series == Series(series.size()); };
    std::erase_if(devices_, [&](const auto& device) {
        return !values.contains(device.first) && std::ranges::all_of(device.second, is_blank);
    });
}

} // namespace gpuward::timeline

#include "export/http/history.hpp"

#include <algorithm>
#include <cmath>

#include "base/json_writer.hpp"
#include "base/rounding.hpp"

namespace gpuward::exporter {
namespace {

constexpr std::size_t history_length = 180;
constexpr std::array history_keys{"busy_percent", "memory_used_bytes", "temperature_c", "power_w"};
constexpr float no_reading = std::numeric_limits<float>::quiet_NaN();

template <class T>
float as_float(const Reading<T>& reading) {
    return reading ? static_cast<float>(*reading) : no_reading;
}

} // namespace

void History::add(const Sample& sample) {
    constexpr Readings gap{no_reading, no_reading, no_reading, no_reading};
    times_.push_back(sample.snapshot().time);
    for (auto& [id, readings] : devices_) readings.push_back(gap);
    for (const Gpu* gpu : sample.exported_devices()) {
        const auto memory = gpu->partition ? gpu->device_memory_used_bytes : gpu->memory_used_bytes;
        devices_.try_emplace(gpu->device_id(), times_.size(), gap).first->second.back() = {
            as_float(gpu->busy_percent), as_float(memory), as_float(gpu->temperature_c()), as_float(gpu->power_w)};
    }
    if (times_.size() <= history_length) return;
    times_.pop_front();
    for (auto& [id, readings] : devices_) readings.pop_front();
    std::erase_if(devices_, [](const auto& device) {
        return std::ranges::all_of(device.second, [](const Readings& readings) {
            return std::ranges::all_of(readings, [](float value) { return std::isnan(value); });
        });
    });
}

std::string History::json(Seconds interval) const {
    JsonWriter json;
    json.begin_object().member("schema", 1).member("interval_s", interval.count()).key("times_ms").begin_array();
    for (const WallTime time : times_) {
        json.value(std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count());
    }
    json.end_array().key("devices").begin_object();
    for (const auto& [id, series] : devices_) {
        json.key(id).begin_object();
        for (std::size_t column = 0; column < history_keys.size(); ++column) {
            json.key(history_keys[column]).begin_array();
            for (const Readings& readings : series) json.value(rounded(readings[column] * 10.0) / 10);
            json.end_array();
        }
        json.end_object();
    }
    return json.end_object().end_object().finish();
}

} // namespace gpuward::exporter

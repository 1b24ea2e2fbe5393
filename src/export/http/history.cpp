#include "export/http/history.hpp"

#include <array>

#include "base/json_writer.hpp"
#include "base/rounding.hpp"

namespace gpuward::exporter {
namespace {

constexpr std::array history_keys{"busy_percent", "memory_used_bytes", "temperature_c", "power_w"};

} // namespace

timeline::History::DeviceValues page_values(const timeline::Sample& sample) {
    const auto number = [](const auto& reading) { return reading ? std::optional<double>(*reading) : std::nullopt; };
    timeline::History::DeviceValues values;
    for (const Gpu* gpu : sample.selected_devices()) {
        const auto memory = gpu->partition ? gpu->device_memory_used_bytes : gpu->memory_used_bytes;
        values[gpu->device_id()] = {number(gpu->busy_percent), number(memory), number(gpu->temperature_c()),
                                    number(gpu->power_w)};
    }
    return values;
}

std::string history_json(const timeline::History& history, Seconds interval) {
    JsonWriter json;
    json.begin_object().member("schema", 1).member("interval_s", interval.count()).key("times_ms").begin_array();
    for (const WallTime time : history.times()) {
        json.value(std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count());
    }
    json.end_array().key("devices").begin_object();
    for (const auto& [id, series] : history.devices()) {
        json.key(id).begin_object();
        for (std::size_t column = 0; column < history_keys.size(); ++column) {
            json.key(history_keys[column]).begin_array();
            for (const auto value : series[column]) value ? json.value(rounded(*value * 10.0) / 10) : json.null();
            json.end_array();
        }
        json.end_object();
    }
    return json.end_object().end_object().finish();
}

} // namespace gpuward::exporter

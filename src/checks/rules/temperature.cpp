#include <array>

#include "checks/inspection.hpp"

namespace gpuward::checks {
namespace {

struct Sensor {
    std::string_view name;
    GpuNumbers::Measure GpuNumbers::* value;
    GpuNumbers::Measure GpuNumbers::* limit;
};

constexpr std::array sensors_by_rank{
    Sensor{"junction", &Gpu::temperature_junction_c, &Gpu::temperature_junction_limit_c},
    Sensor{"edge", &Gpu::temperature_edge_c, &Gpu::temperature_edge_limit_c},
    Sensor{"memory", &Gpu::temperature_memory_c, &Gpu::temperature_memory_limit_c},
};

constexpr std::string_view cooling_action = "Check the fans, the airflow and the inlet temperature.";

void judge_against(Subject& subject, std::string_view rule, const Sensor& sensor, double limit, double margin) {
    const double value = *(subject.gpu.*sensor.value);
    const Verdict verdict = value > limit ? Verdict::fail : value > limit - margin ? Verdict::warn : Verdict::pass;
    subject.add(verdict, {rule, value, limit}, fmt::format("{} at {:g} C (limit {:g} C)", sensor.name, value, limit),
                std::string(cooling_action));
}

void judge_sensor(Subject& subject, const Sensor& sensor, bool is_main) {
    const Gpu& gpu = subject.gpu;
    const config::TemperatureSettings& settings = subject.limits.temperature;
    if (is_main && settings.max_c) return judge_against(subject, "max", sensor, *settings.max_c, 0);
    const auto limit = is_main ? (gpu.*sensor.limit).or_else(gpu.temperature_shutdown_c) : gpu.*sensor.limit;
    if (limit.value_or(0) > 0) return judge_against(subject, sensor.name, sensor, *limit, settings.warn_margin_c);
    if (!limit && (!limit.missing_as(Missing::unsupported) || subject.twins_have(sensor.limit))) {
        return subject.lacks(limit.reason(), sensor.name, fmt::format("{} temperature limit", sensor.name), true);
    }
    const double value = *(gpu.*sensor.value);
    const std::string message = fmt::format("{} at {:g} C, but the GPU gives no limit; set max_c", sensor.name, value);
    subject.add(Verdict::skip, {sensor.name, value}, message).remark = is_main;
}

void judge_sensors(Subject& subject) {
    const Gpu& gpu = subject.gpu;
    // amdgpu has a temperature wherever it has a load.
    const bool expected = gpu.vendor == Vendor::amd && gpu.source == GpuSource::sysfs && gpu.busy_percent;
    if (gpu.temperature_c().missing_as(Missing::unsupported) && expected) {
        return subject.lacks(Missing::unsupported, "junction", "temperature", true);
    }
    bool is_main = true;
    for (const Sensor& sensor : sensors_by_rank) {
        if (!subject.has(sensor.value, sensor.name, "temperature")) continue;
        judge_sensor(subject, sensor, is_main && sensor.name != "memory");
        is_main = false;
    }
}

} // namespace

extern const Check temperature_check{
    "temperature",
    "no sensor is above the GPU's own limit",
    "Compares the junction, edge and memory sensors with the temperatures at which the GPU itself slows down. It "
    "fails above them and warns just below. With max_c, the main sensor (the junction, else the edge) is held to "
    "that instead. A sensor with no limit of its own, as on most APUs, is skipped.",
    CheckSet::standard,
    Needs::temperature | Needs::all_temperatures | Needs::temperature_limits | Needs::busy,
    switched_on<&config::CheckSettings::temperature>,
    [](Inspection& inspection) { inspection.each_device(judge_sensors); },
};

} // namespace gpuward::checks

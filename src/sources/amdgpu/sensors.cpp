#include <algorithm>
#include <numeric>
#include <span>

#include "base/rounding.hpp"
#include "kernel/clock_levels.hpp"
#include "sources/amdgpu/readers.hpp"
#include "sources/pci/chips.hpp"

namespace gpuward::sources::amdgpu {
namespace {

using kernel::GpuMetrics;
using Measure = Reading<double>;

constexpr double highest_mhz = 50'000;

struct TemperatureSensor {
    std::string_view label;
    int usual_channel;
    Measure GpuMetrics::* in_metrics;
};

constexpr TemperatureSensor edge_sensor{"edge", 1, &GpuMetrics::edge_c};
constexpr TemperatureSensor junction_sensor{"junction", 2, &GpuMetrics::hotspot_c};
constexpr TemperatureSensor memory_sensor{"mem", 3, &GpuMetrics::memory_c};

Measure or_metric(DeviceFiles& files, const Measure& first, Measure GpuMetrics::* member) {
    if (first.missing_as(Missing::timeout)) return first.or_else(files.metric(member));
    return if_unsupported(first, [&] { return files.metric(member); });
}

/// The driver writes 0 for a limit that the firmware does not have.
Measure as_limit(const Measure& limit) {
    return limit && *limit == 0 ? Missing::unsupported : limit;
}

Measure ask_degrees(DeviceFiles& files, const TemperatureSensor& sensor, std::string_view suffix) {
    const auto channel = files.temperature_channel(sensor.label, sensor.usual_channel);
    if (!channel) return channel.reason();
    return files.ask_hwmon(fmt::format("temp{}_{}", *channel, suffix), 1e3, -200, 250);
}

Measure ask_watts(DeviceFiles& files, std::string_view name) {
    return files.ask_hwmon(name, 1e6, 0, 20'000);
}

Measure ask_percent(DeviceFiles& files, std::string_view name) {
    return files.ask_number(name, 1, 0, 100);
}

Reading<kernel::ClockLevels> ask_levels(DeviceFiles& files, std::string_view name) {
    return parsed(files.ask(name), kernel::parse_clock_levels);
}

void read_load(DeviceSample& sample, Gpu& gpu) {
    DeviceFiles& files = sample.files;
    if (sample.wants(Needs::busy))
        gpu.busy_percent = or_metric(files, ask_percent(files, "gpu_busy_percent"), &GpuMetrics::busy_percent);
    if (!sample.wants(Needs::engines)) return;
    gpu.memory_busy_percent =
        or_metric(files, ask_percent(files, "mem_busy_percent"), &GpuMetrics::memory_busy_percent);
    // One engine both encodes and decodes.
    gpu.encoder_busy_percent = gpu.decoder_busy_percent =
        or_metric(files, ask_percent(files, "vcn_busy_percent"), &GpuMetrics::video_busy_percent);
}

void read_temperatures(DeviceSample& sample, Gpu& gpu) {
    const auto degrees = [&](const TemperatureSensor& sensor) {
        return or_metric(sample.files, ask_degrees(sample.files, sensor, "input"), sensor.in_metrics);
    };
    const bool all = sample.wants(Needs::all_temperatures);
    gpu.temperature_junction_c = degrees(junction_sensor);
    if (all || !gpu.temperature_junction_c) gpu.temperature_edge_c = degrees(edge_sensor);
    if (all) gpu.temperature_memory_c = degrees(memory_sensor);
}

void read_temperature_limits(DeviceFiles& files, Gpu& gpu) {
    gpu.temperature_edge_limit_c = as_limit(ask_degrees(files, edge_sensor, "crit"));
    gpu.temperature_junction_limit_c = as_limit(ask_degrees(files, junction_sensor, "crit"));
    gpu.temperature_memory_limit_c = as_limit(ask_degrees(files, memory_sensor, "crit"));
    gpu.temperature_shutdown_c = if_unsupported(as_limit(ask_degrees(files, junction_sensor, "emergency")),
                                                [&] { return as_limit(ask_degrees(files, edge_sensor, "emergency")); });
}

void read_power(DeviceFiles& files, Gpu& gpu) {
    const Measure draw =
        if_unsupported(ask_watts(files, "power1_average"), [&] { return ask_watts(files, "power1_input"); });
    gpu.power_w = or_metric(files, draw, &GpuMetrics::power_w);
    gpu.power_cap_w = as_limit(ask_watts(files, "power1_cap"));
}

void read_power_limits(DeviceFiles& files, Gpu& gpu) {
    gpu.power_cap_default_w = as_limit(ask_watts(files, "power1_cap_default"));
    gpu.power_cap_min_w = ask_watts(files, "power1_cap_min");
    gpu.power_cap_max_w = as_limit(ask_watts(files, "power1_cap_max"));
}

/// A clock's levels are read at most once, for its current value or for its highest.
class ClockFiles {
public:
    ClockFiles(DeviceFiles& files, std::string_view levels_file) : files_(files), levels_file_(levels_file) {}

    Measure current(std::string_view hwmon_file, Measure GpuMetrics::* in_metrics, bool hwmon_only) {
        const Measure from_hwmon = files_.ask_hwmon(hwmon_file, 1e6, 0, highest_mhz).map(rounded);
        if (hwmon_only) return from_hwmon;
        return if_unsupported(or_metric(files_, from_hwmon, in_metrics), [&] {
            return levels() ? Measure::from(levels()->current_mhz, Missing::unsupported) : levels().reason();
        });
    }
    Measure highest() {
        return levels().map([](const kernel::ClockLevels& all) { return all.highest_mhz; });
    }

private:
    const Reading<kernel::ClockLevels>& levels() {
        if (!levels_) levels_ = ask_levels(files_, levels_file_);
        return *levels_;
    }

    DeviceFiles& files_;
    std::string_view levels_file_;
    std::optional<Reading<kernel::ClockLevels>> levels_;
};

void read_clocks(DeviceSample& sample, Gpu& gpu) {
    ClockFiles core(sample.files, "pp_dpm_sclk"), memory(sample.files, "pp_dpm_mclk");
    if (sample.wants(Needs::clocks)) {
        gpu.core_clock_mhz = core.current("freq1_input", &GpuMetrics::core_clock_mhz, false);
        // An APU's other files give the clock of the system's memory controller, which is not a clock of the GPU.
        gpu.memory_clock_mhz = memory.current("freq2_input", &GpuMetrics::memory_clock_mhz, gpu.shares_system_memory);
    }
    if (!sample.wants(Needs::clock_limits)) return;
    const kernel::KfdNode* node = sample.device.properties();
    const Measure at_load = as_limit(node ? node->max_clock_mhz : 0);
    gpu.core_clock_max_mhz = if_unsupported(core.highest(), [&] { return at_load; });
    // From MI200 on, the top level is whatever limit is set now. KFD keeps the chip's own, from the driver's start.
    if (at_load && gpu.core_clock_max_mhz && is_mi200_or_later(node->gfx_target_version))
        gpu.core_clock_max_mhz = std::max(*gpu.core_clock_max_mhz, *at_load);
    gpu.memory_clock_max_mhz = memory.highest();
}

void read_fan_and_voltage(DeviceFiles& files, Gpu& gpu) {
    constexpr double full_duty = 255;
    gpu.fan_rpm = files.ask_hwmon("fan1_input", 1, 0, 60'000);
    gpu.fan_max_rpm = as_limit(files.ask_hwmon("fan1_max", 1, 0, 60'000));
    gpu.fan_percent =
        files.ask_hwmon("pwm1", 1, 0, full_duty).map([](double duty) { return rounded(duty * 100 / full_duty); });
    gpu.voltage_v = files.ask_hwmon("in0_input", 1e3, 0, 20);
}

std::uint32_t throttle_reasons_of(std::uint64_t bits) {
    constexpr std::uint64_t hotspot = std::uint64_t{1} << 36;
    constexpr std::pair<std::uint64_t, std::uint32_t> groups[] = {{0x0000'0000'0000'ffff, throttle::power},
                                                                  {0x0000'0000'ffff'0000, throttle::current},
                                                                  {0x0000'ffff'0000'0000 & ~hotspot, throttle::thermal},
                                                                  {hotspot, throttle::hotspot},
                                                                  {0xffff'0000'0000'0000, throttle::other}};
    std::uint32_t reasons = 0;
    for (const auto& [mask, reason] : groups)
        if ((bits & mask) != 0) reasons |= reason;
    return reasons;
}

void read_throttling(DeviceFiles& files, Gpu& gpu) {
    gpu.throttle_reasons = files.metric(&GpuMetrics::throttle_bits).map(throttle_reasons_of);
    gpu.throttle_total_ticks = files.metric(&GpuMetrics::total_ticks);
    gpu.throttle_power_ticks = files.metric(&GpuMetrics::power_ticks);
    gpu.throttle_thermal_ticks = files.metric(&GpuMetrics::thermal_ticks);
}

/// The table lists the package's dies in one row, and partitions take equal runs of them.
Measure mean_over_own_dies(const std::vector<std::uint64_t>& dies, const AmdDevice& device, int partition,
                           double most) {
    const std::size_t own = device.properties() ? device.properties()->dies : 0;
    const std::size_t first = own * partition;
    if (own == 0 || first + own > dies.size()) return Missing::unsupported;
    const auto run = std::span(dies).subspan(first, own);
    const double mean = std::accumulate(run.begin(), run.end(), 0.0) / static_cast<double>(own);
    return mean <= most ? Measure(mean) : Missing::invalid;
}

void read_own_load(DeviceSample& sample, Gpu& gpu) {
    const auto& table = sample.files.metrics();
    if (!table)
        gpu.partition_busy_percent = table.reason();
    else if (static_cast<std::size_t>(*gpu.partition) < table->partition_busy_percent.size())
        gpu.partition_busy_percent = table->partition_busy_percent[*gpu.partition];
    else
        gpu.partition_busy_percent = mean_over_own_dies(table->die_busy_percent, sample.device, *gpu.partition, 100);
}

/// hwmon gives the clock of the first die alone, which idles while the first partition does.
void read_own_clock(DeviceSample& sample, Gpu& gpu) {
    const auto& table = sample.files.metrics();
    const Measure own =
        table ? mean_over_own_dies(table->die_clock_mhz, sample.device, *gpu.partition, highest_mhz) : table.reason();
    gpu.core_clock_mhz = *gpu.partition == 0 ? own.map(rounded).or_else(gpu.core_clock_mhz) : own.map(rounded);
    if (!own) {
        gpu.fastest_die_clock_mhz = own.reason();
        return;
    }
    const auto fastest = static_cast<double>(*std::ranges::max_element(table->die_clock_mhz));
    gpu.fastest_die_clock_mhz = fastest <= highest_mhz ? Measure(fastest) : Missing::invalid;
}

} // namespace

void read_sensors(DeviceSample& sample, Gpu& whole) {
    DeviceFiles& files = sample.files;
    read_load(sample, whole);
    if (sample.wants(Needs::temperature | Needs::all_temperatures)) read_temperatures(sample, whole);
    if (sample.wants(Needs::temperature_limits)) read_temperature_limits(files, whole);
    if (sample.wants(Needs::power)) read_power(files, whole);
    if (sample.wants(Needs::power_limits)) read_power_limits(files, whole);
    if (sample.wants(Needs::energy)) whole.energy_j = files.metric(&GpuMetrics::energy_j);
    read_clocks(sample, whole);
    if (sample.wants(Needs::fan)) read_fan_and_voltage(files, whole);
    if (sample.wants(Needs::throttle)) read_throttling(files, whole);
}

void read_own_dies(DeviceSample& sample, Gpu& gpu) {
    if (!gpu.partition) return;
    if (sample.wants(Needs::engines)) read_own_load(sample, gpu);
    if (sample.wants(Needs::clocks)) read_own_clock(sample, gpu);
}

} // namespace gpuward::sources::amdgpu

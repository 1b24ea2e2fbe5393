#include "compat/nvidia_smi/nvidia_fields.hpp"

#include <array>

#include "compat/nvidia_smi/nvidia_values.hpp"

namespace gpuward::nvidia_smi {
namespace nvidia_field {
namespace {

using N = Needs;

// clang-format off
constexpr auto gpu_table = std::to_array<NvidiaField>({
    {"timestamp", "", "", N::nothing, timestamp},
    {"driver_version", "", "", N::firmware, text<&Gpu::driver_version>},
    {"count", "", "", N::nothing, [](Row row) { return Text(std::to_string(row.count)); }},
    {"index", "", "", N::nothing, [](Row row) { return Text(std::to_string(row.index)); }},
    {"name", "gpu_name", "", N::name, model},
    {"serial", "gpu_serial", "", N::board, text<&Gpu::serial>},
    {"uuid", "gpu_uuid", "", N::board, uuid},
    {"vbios_version", "", "", N::firmware, text<&Gpu::vbios_version>},
    {"pci.bus_id", "gpu_bus_id", "", N::nothing, bus_id},
    {"pci.domain", "", "", N::nothing, pci_part<&PciAddress::domain, 4>},
    {"pci.bus", "", "", N::nothing, pci_part<&PciAddress::bus, 2>},
    {"pci.device", "", "", N::nothing, pci_part<&PciAddress::device, 2>},
    {"pci.device_id", "", "", N::board, device_id},
    {"pcie.link.gen.current", "", "", N::pcie, pcie_generation<&Gpu::pcie_speed_gt_per_s>},
    {"pcie.link.gen.gpucurrent", "", "", N::pcie, pcie_generation<&Gpu::pcie_speed_gt_per_s>},
    {"pcie.link.gen.max", "", "", N::pcie, pcie_generation<&Gpu::pcie_speed_max_gt_per_s>},
    {"pcie.link.gen.gpumax", "", "", N::pcie, pcie_generation<&Gpu::pcie_speed_max_gt_per_s>},
    {"pcie.link.width.current", "", "", N::pcie, count<&Gpu::pcie_width>},
    {"pcie.link.width.max", "", "", N::pcie, count<&Gpu::pcie_width_max>},
    {"display_mode", "", "", N::board, enabled<&Gpu::display_attached>},
    {"display_attached", "", "", N::board, yes_or_no<&Gpu::display_attached>},
    {"display_active", "", "", N::board, enabled<&Gpu::display_active>},
    {"persistence_mode", "", "", N::board, enabled<&Gpu::persistence_mode>},
    {"compute_mode", "", "", N::board, compute_mode},
    {"compute_cap", "", "", N::name, compute_capability},
    {"mig.mode.current", "", "", N::name, mig_mode},
    {"gpu_recovery_action", "", "", N::busy, recovery_action},
    {"fan.speed", "", "%", N::fan, whole<&Gpu::fan_percent>},
    {"pstate", "", "", N::board, [](Row row) {
        return row.gpu->vendor == Vendor::nvidia ? as_is(row.gpu->performance_level) : std::nullopt; }},
    {"clocks_event_reasons.active", "", "", N::throttle, throttle_mask},
    {"clocks_event_reasons.sw_power_cap", "", "", N::throttle, throttled<throttle::power | throttle::current>},
    {"clocks_event_reasons.hw_slowdown", "", "", N::throttle, throttled<throttle::hardware_slowdown>},
    {"clocks_event_reasons.hw_power_brake_slowdown", "", "", N::throttle, throttled<throttle::power_brake>},
    {"clocks_event_reasons.sw_thermal_slowdown", "", "", N::throttle, throttled<throttle::thermal>},
    {"clocks_event_reasons.hw_thermal_slowdown", "", "", N::throttle, [](Row row) {
        const Text slowed = throttled<throttle::hardware_slowdown>(row);
        return slowed == "Active" ? throttled<throttle::thermal>(row) : slowed; }},
    {"memory.total", "", "MiB", N::memory, [](Row row) { return mebibytes(total_bytes(*row.gpu)); }},
    {"memory.used", "", "MiB", N::memory, [](Row row) { return mebibytes(used_bytes(*row.gpu)); }},
    {"memory.free", "", "MiB", N::memory, memory_free},
    {"memory.reserved", "", "MiB", N::memory, [](Row row) {
        return is_mig_instance(*row.gpu) ? std::nullopt : mebibytes(row.gpu->memory_reserved_bytes); }},
    {"utilization.gpu", "", "%", N::busy, whole<&Gpu::busy_percent>},
    {"utilization.memory", "", "%", N::engines, whole<&Gpu::memory_busy_percent>},
    {"utilization.encoder", "", "%", N::engines, whole<&Gpu::encoder_busy_percent>},
    {"utilization.decoder", "", "%", N::engines, whole<&Gpu::decoder_busy_percent>},
    {"ecc.mode.current", "", "", N::ecc, enabled<&Gpu::ecc_enabled>},
    {"ecc.errors.corrected.volatile.total", "", "", N::ecc, count<&Gpu::ecc_correctable>},
    {"ecc.errors.uncorrected.volatile.total", "", "", N::ecc, count<&Gpu::ecc_uncorrectable>},
    {"ecc.errors.corrected.aggregate.total", "", "", N::ecc, count<&Gpu::ecc_correctable_lifetime>},
    {"ecc.errors.uncorrected.aggregate.total", "", "", N::ecc, count<&Gpu::ecc_uncorrectable_lifetime>},
    {"retired_pages.single_bit_ecc.count", "retired_pages.sbe", "", N::retired_pages, count<&Gpu::retired_pages_correctable>},
    {"retired_pages.double_bit.count", "retired_pages.dbe", "", N::retired_pages, count<&Gpu::retired_pages_uncorrectable>},
    {"retired_pages.pending", "", "", N::retired_pages, yes_or_no<&Gpu::retired_pages_pending>},
    {"remapped_rows.correctable", "", "", N::retired_pages, count<&Gpu::remapped_rows_correctable>},
    {"remapped_rows.uncorrectable", "", "", N::retired_pages, count<&Gpu::remapped_rows_uncorrectable>},
    {"remapped_rows.pending", "", "", N::retired_pages, yes_or_no<&Gpu::row_remap_pending>},
    {"remapped_rows.failure", "", "", N::retired_pages, yes_or_no<&Gpu::row_remap_failed>},
    {"fabric.state", "", "", N::topology, fabric_state},
    {"fabric.status", "", "", N::topology, fabric_status},
    {"temperature.gpu", "", "", N::temperature, [](Row row) { return in_whole_units(row.gpu->temperature_c()); }},
    {"temperature.memory", "", "", N::all_temperatures, [](Row row) {
        return Text(in_whole_units(row.gpu->temperature_memory_c).value_or("N/A")); }}, // the one absence without brackets
    {"power.draw", "", "W", N::power, watts<&Gpu::power_w>},
    {"power.draw.average", "", "W", N::power, watts<&Gpu::power_w>},
    {"power.draw.instant", "", "W", N::power, watts<&Gpu::power_w>},
    {"power.limit", "", "W", N::power, watts<&Gpu::power_cap_w>},
    {"enforced.power.limit", "", "W", N::power, watts<&Gpu::power_cap_w>},
    {"power.default_limit", "", "W", N::power_limits, watts<&Gpu::power_cap_default_w>},
    {"power.min_limit", "", "W", N::power_limits, watts<&Gpu::power_cap_min_w>},
    {"power.max_limit", "", "W", N::power_limits, watts<&Gpu::power_cap_max_w>},
    {"clocks.current.graphics", "clocks.gr", "MHz", N::clocks, whole<&Gpu::core_clock_mhz>},
    {"clocks.current.sm", "clocks.sm", "MHz", N::clocks, whole<&Gpu::core_clock_mhz>},
    {"clocks.current.memory", "clocks.mem", "MHz", N::clocks, whole<&Gpu::memory_clock_mhz>},
    {"clocks.max.graphics", "clocks.max.gr", "MHz", N::clock_limits, whole<&Gpu::core_clock_max_mhz>},
    {"clocks.max.sm", "", "MHz", N::clock_limits, whole<&Gpu::core_clock_max_mhz>},
    {"clocks.max.memory", "clocks.max.mem", "MHz", N::clock_limits, whole<&Gpu::memory_clock_max_mhz>},
    {"clocks.applications.graphics", "clocks.applications.gr", "MHz", N::clock_limits, whole<&Gpu::core_clock_application_mhz>},
    {"clocks.applications.memory", "clocks.applications.mem", "MHz", N::clock_limits, whole<&Gpu::memory_clock_application_mhz>},

    // Scripts ask for these beside others, and one unknown name would cost them the whole answer.
    {"clocks.current.video", "clocks.video", "MHz"},
    {"clocks.default_applications.graphics", "clocks.default_applications.gr", "MHz"},
    {"clocks.default_applications.memory", "clocks.default_applications.mem", "MHz"},
    {"clocks_event_reasons.supported"}, {"clocks_event_reasons.gpu_idle"}, {"clocks_event_reasons.sync_boost"},
    {"clocks_event_reasons.applications_clocks_setting"},
    {"utilization.jpeg", "", "%"}, {"utilization.ofa", "", "%"},
    {"encoder.stats.sessionCount"}, {"encoder.stats.averageFps"}, {"encoder.stats.averageLatency"},
    {"pci.sub_device_id"}, {"pcie.link.gen.hostmax"}, {"temperature.gpu.tlimit"}, {"power.management"},
    {"ecc.mode.pending"}, {"mig.mode.pending"},
    {"ecc.errors.corrected.volatile.device_memory"}, {"ecc.errors.corrected.aggregate.device_memory"},
    {"ecc.errors.uncorrected.volatile.device_memory"}, {"ecc.errors.uncorrected.aggregate.device_memory"},
    {"ecc.errors.corrected.volatile.dram"}, {"ecc.errors.corrected.aggregate.dram"},
    {"ecc.errors.uncorrected.volatile.dram"}, {"ecc.errors.uncorrected.aggregate.dram"},
    {"ecc.errors.corrected.volatile.sram"}, {"ecc.errors.corrected.aggregate.sram"},
    {"ecc.errors.uncorrected.volatile.sram"}, {"ecc.errors.uncorrected.aggregate.sram"},
    {"accounting.mode"}, {"accounting.buffer_size"}, {"driver_model.current"}, {"driver_model.pending"},
    {"inforom.img", "inforom.image"}, {"inforom.oem"}, {"inforom.ecc"}, {"inforom.pwr", "inforom.power"},
    {"gom.current", "gpu_operation_mode.current"}, {"gom.pending", "gpu_operation_mode.pending"},
});

constexpr auto app_table = std::to_array<NvidiaField>({
    {"timestamp", "", "", N::nothing, timestamp},
    {"gpu_name", "", "", N::name, model},
    {"gpu_bus_id", "", "", N::nothing, bus_id},
    {"gpu_serial", "", "", N::board, text<&Gpu::serial>},
    {"gpu_uuid", "", "", N::board, uuid},
    {"pid", "", "", N::process_identity, process_id},
    {"process_name", "name", "", N::process_identity | N::process_commands, process_name},
    {"used_gpu_memory", "used_memory", "MiB", N::nothing, [](Row row) { return mebibytes(row.use->memory_bytes); }},
});

constexpr auto remapped_row_table = std::to_array<NvidiaField>({
    {"timestamp", "", "", N::nothing, timestamp},
    {"gpu_name", "", "", N::name, model},
    {"gpu_bus_id", "", "", N::nothing, bus_id},
    {"gpu_serial", "", "", N::board, text<&Gpu::serial>},
    {"gpu_uuid", "", "", N::board, uuid},
    {"remapped_rows.correctable", "", "", N::retired_pages, count<&Gpu::remapped_rows_correctable>},
    {"remapped_rows.uncorrectable", "", "", N::retired_pages, count<&Gpu::remapped_rows_uncorrectable>},
    {"remapped_rows.pending", "", "", N::retired_pages, yes_or_no<&Gpu::row_remap_pending>},
    {"remapped_rows.failure", "", "", N::retired_pages, yes_or_no<&Gpu::row_remap_failed>},
});
// clang-format on

} // namespace
} // namespace nvidia_field

std::span<const NvidiaField> nvidia_gpu_fields() {
    return nvidia_field::gpu_table;
}

std::span<const NvidiaField> nvidia_app_fields() {
    return nvidia_field::app_table;
}

std::span<const NvidiaField> nvidia_remapped_row_fields() {
    return nvidia_field::remapped_row_table;
}

bool is_mig_instance(const Gpu& gpu) {
    return gpu.vendor == Vendor::nvidia && gpu.partition.has_value();
}

const Gpu::Text& nvidia_uuid(const Gpu& gpu) {
    return is_mig_instance(gpu) ? gpu.device_uuid : gpu.uuid;
}

} // namespace gpuward::nvidia_smi

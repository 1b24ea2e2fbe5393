#include "compat/nvidia_smi/nvidia_fields.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <ctime>

#include "base/rounding.hpp"
#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "render/cells.hpp"
#include "sources/pci/chips.hpp"

namespace gpuward::nvidia_smi {
namespace {

// These write each kind of value as nvidia-smi does, without its unit. An absent Text is printed as "[N/A]".
using Row = const NvidiaRow&;
using Text = std::optional<std::string>;

template <class T, class Write>
Text written(const Reading<T>& reading, Write write) {
    return reading ? Text(write(*reading)) : std::nullopt;
}

Text as_is(const Gpu::Text& reading) {
    return written(reading, [](const std::string& value) { return value; });
}

Text mebibytes(const Gpu::Count& bytes) {
    return written(bytes, [](std::uint64_t value) { return std::to_string(value / MiB); });
}

Text in_whole_units(const Gpu::Measure& measure) {
    return written(measure, [](double value) { return std::to_string(nearest_integer(value)); });
}

// These two are the device's for a MIG instance.
const Gpu::Count& total_bytes(const Gpu& gpu) {
    return is_mig_instance(gpu) ? gpu.device_memory_total_bytes : gpu.memory_total_bytes;
}

const Gpu::Count& used_bytes(const Gpu& gpu) {
    return is_mig_instance(gpu) ? gpu.device_memory_used_bytes : gpu.memory_used_bytes;
}

template <auto member>
Text text(Row row) {
    return as_is(row.gpu->*member);
}

template <auto member>
Text count(Row row) {
    return written(row.gpu->*member, [](auto value) { return std::to_string(value); });
}

template <auto member>
Text whole(Row row) {
    return in_whole_units(row.gpu->*member);
}

template <auto member>
Text watts(Row row) {
    return written(row.gpu->*member, [](double value) { return fmt::format("{:.2f}", value); });
}

template <auto member>
Text enabled(Row row) {
    return written(row.gpu->*member, [](bool on) { return on ? "Enabled" : "Disabled"; });
}

template <auto member>
Text yes_or_no(Row row) {
    return written(row.gpu->*member, [](auto value) { return value ? "Yes" : "No"; });
}

template <auto member>
Text pcie_generation(Row row) {
    return written(row.gpu->*member, [](double speed) {
        int generation = 1;
        for (const double least : {5.0, 8.0, 16.0, 32.0, 64.0}) generation += speed >= least ? 1 : 0;
        return std::to_string(generation);
    });
}

template <std::uint32_t reasons>
Text throttled(Row row) {
    return written(row.gpu->throttle_reasons,
                   [](std::uint32_t now) { return (now & reasons) ? "Active" : "Not Active"; });
}

template <auto member, int digits>
Text pci_part(Row row) {
    return row.gpu->pci ? Text(fmt::format("0x{:0{}X}", (*row.gpu->pci).*member, digits)) : std::nullopt;
}

Text throttle_mask(Row row) {
    return written(row.gpu->throttle_reasons, [](std::uint32_t now) {
        const auto bit = [&](std::uint32_t ours, unsigned theirs) { return (now & ours) != 0 ? theirs : 0U; };
        return fmt::format("0x{:016X}", bit(throttle::power | throttle::current, 0x4) |
                                            bit(throttle::hardware_slowdown, 0x8) | bit(throttle::thermal, 0x20) |
                                            bit(throttle::power_brake, 0x80));
    });
}

Text timestamp(Row row) {
    using namespace std::chrono;
    const std::time_t seconds = system_clock::to_time_t(row.snapshot->time);
    std::tm t{};
    if (::localtime_r(&seconds, &t) == nullptr) return std::nullopt;
    return fmt::format("{}/{:02}/{:02} {:02}:{:02}:{:02}.{:03}", t.tm_year + 1900, t.tm_mon + 1, t.tm_mday, t.tm_hour,
                       t.tm_min, t.tm_sec,
                       duration_cast<milliseconds>(row.snapshot->time.time_since_epoch()).count() % 1000);
}

Text bus_id(Row row) {
    const auto& pci = row.gpu->pci;
    if (!pci) return std::nullopt;
    return fmt::format("{:08X}:{:02X}:{:02X}.{:X}", pci->domain, pci->bus, pci->device, pci->function);
}

Text device_id(Row row) {
    const std::uint32_t maker = sources::pci_vendor_id(row.gpu->vendor);
    return written(row.gpu->pci_device_id, [&](std::uint32_t id) { return fmt::format("0x{:04X}{:04X}", id, maker); });
}

Text model(Row row) {
    return as_is(render::model_of(*row.gpu));
}

Text uuid(Row row) {
    return as_is(nvidia_uuid(*row.gpu));
}

Text mebibytes_left(const Gpu::Count& total, const Gpu::Count& used) {
    return total && used ? mebibytes(*total - std::min(*total, *used)) : std::nullopt;
}

Text memory_free(Row row) {
    const Gpu& gpu = *row.gpu;
    return is_mig_instance(gpu) ? mebibytes_left(total_bytes(gpu), used_bytes(gpu))
                                : mebibytes(gpu.memory_free_bytes());
}

/// That of the sensor which `temperature.gpu` gives.
Text slowdown_temperature(Row row) {
    const Gpu& gpu = *row.gpu;
    return in_whole_units(gpu.temperature_junction_c ? gpu.temperature_junction_limit_c : gpu.temperature_edge_limit_c);
}

Text compute_mode(Row row) {
    return written(row.gpu->compute_mode, [](std::string mode) {
        for (std::size_t i = 0; i < mode.size(); ++i) {
            if (mode[i] == ' ' || mode[i] == '-') mode[i] = '_';
            if (i == 0 || mode[i - 1] == '_')
                mode[i] = static_cast<char>(std::toupper(static_cast<unsigned char>(mode[i])));
        }
        return mode;
    });
}

Text compute_capability(Row row) {
    if (!row.gpu->architecture || !row.gpu->architecture->starts_with("sm_")) return std::nullopt;
    const auto version = parse_unsigned(row.gpu->architecture->substr(3));
    return version ? Text(fmt::format("{}.{}", *version / 10, *version % 10)) : std::nullopt;
}

Text mig_mode(Row row) {
    if (row.gpu->vendor != Vendor::nvidia) return std::nullopt;
    if (row.gpu->partition) return "Enabled";
    const Text capability = compute_capability(row);
    return capability == "8.0" || capability == "9.0" || capability == "10.0" ? Text("Disabled") : std::nullopt;
}

Text recovery_action(Row row) {
    constexpr std::pair<std::string_view, std::string_view> wordings[] = {{"none", "None"},
                                                                          {"reset", "Reset"},
                                                                          {"reboot", "Reboot"},
                                                                          {"drain-p2p", "Drain P2P"},
                                                                          {"drain-and-reset", "Drain and Reset"}};
    for (const auto& [ours, theirs] : wordings) {
        if (row.gpu->recovery_action.value_or("") == ours) return std::string(theirs);
    }
    return as_is(row.gpu->recovery_action);
}

Text fabric_state(Row row) {
    return written(row.gpu->fabric_state, [](const std::string& state) {
        return state == "not-started" ? "Not Started" : state == "in-progress" ? "In Progress" : "Completed";
    });
}

Text fabric_status(Row row) {
    const std::string state = row.gpu->fabric_state.value_or("");
    return state == "completed" ? Text("Success") : state == "failed" ? Text("Failure") : std::nullopt;
}

Text process_id(Row row) {
    const auto pid = row.process->local_pid ? row.process->local_pid : row.process->pid;
    return pid ? Text(std::to_string(*pid)) : std::nullopt;
}

Text process_name(Row row) {
    std::string_view command = *row.process->command;
    const std::string_view program = take_word(command);
    return program.empty() ? row.process->name.value_or("[Not Found]") : std::string(program);
}

Text process_type(Row row) {
    return !row.use->graphics ? "C" : row.use->compute ? "C+G" : "G";
}

/// A MIG device's row stands for all its instances, and a process is on one of them.
template <auto member>
Text of_used_instance(Row row) {
    return count<member>({row.snapshot, &row.snapshot->gpus[row.use->gpu]});
}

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

// No query has these, so their names are our own.
constexpr auto long_report_table = std::to_array<NvidiaField>({
    {"minor_number", "", "", N::board, count<&Gpu::nvidia_minor>},
    {"part_number", "", "", N::board, text<&Gpu::part_number>},
    {"pcie.replays", "", "", N::pcie, count<&Gpu::pcie_replays>},
    {"bar1.total", "", "MiB", N::more_memory, [](Row row) { return mebibytes(row.gpu->visible_memory_total_bytes); }},
    {"bar1.used", "", "MiB", N::more_memory, [](Row row) { return mebibytes(row.gpu->visible_memory_used_bytes); }},
    {"bar1.free", "", "MiB", N::more_memory, [](Row row) {
        return mebibytes_left(row.gpu->visible_memory_total_bytes, row.gpu->visible_memory_used_bytes); }},
    {"temperature.shutdown", "", "", N::temperature_limits, whole<&Gpu::temperature_shutdown_c>},
    {"temperature.slowdown", "", "", N::temperature | N::temperature_limits, slowdown_temperature},
    {"temperature.memory.limit", "", "", N::temperature_limits, whole<&Gpu::temperature_memory_limit_c>},
    {"voltage", "", "mV", N::fan, [](Row row) {
        return written(row.gpu->voltage_v, [](double volts) { return fmt::format("{:.3f}", volts * 1000); }); }},
    {"process.gpu_instance", "", "", N::nothing, of_used_instance<&Gpu::mig_gpu_instance>},
    {"process.compute_instance", "", "", N::nothing, of_used_instance<&Gpu::mig_compute_instance>},
    {"process.type", "", "", usual_process_needs, process_type},
});
// clang-format on

} // namespace

std::span<const QuerySubject> query_subjects() {
    static constexpr QuerySubject subjects[] = {
        {"query-gpu", gpu_table},
        {"query-compute-apps", app_table, true},
        {"query-remapped-rows", remapped_row_table},
    };
    return subjects;
}

const NvidiaField& field_named(std::string_view name) {
    using Table = std::span<const NvidiaField>;
    for (const Table table : {Table(gpu_table), Table(app_table), Table(long_report_table)}) {
        const auto field = std::ranges::find(table, name, &NvidiaField::name);
        if (field != table.end()) return *field;
    }
    std::abort();
}

std::string plain_value(std::string_view name, const NvidiaRow& row) {
    const NvidiaField& field = field_named(name);
    const Text value = field.get(row);
    if (!value) return std::string(absent_value);
    return field.unit.empty() ? printable(*value) : fmt::format("{} {}", *value, field.unit);
}

std::string driver_version_of(const Snapshot& snapshot) {
    for (const Gpu& gpu : snapshot.gpus) {
        if (gpu.driver_version) return printable(*gpu.driver_version);
    }
    return std::string(absent_value);
}

bool is_mig_instance(const Gpu& gpu) {
    return gpu.vendor == Vendor::nvidia && gpu.partition.has_value();
}

const Gpu::Text& nvidia_uuid(const Gpu& gpu) {
    return is_mig_instance(gpu) ? gpu.device_uuid : gpu.uuid;
}

} // namespace gpuward::nvidia_smi

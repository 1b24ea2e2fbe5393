#include "sources/nvml/readings.hpp"

#include <fmt/core.h>

namespace gpuward::sources::nvml {
namespace {

constexpr double thousandths = 1000;

Reading<double> unless_zero(const Reading<double>& value) {
    return value == 0.0 ? Missing::unsupported : value;
}

std::string compute_mode_name(std::uint64_t mode) {
    switch (mode) {
    case abi::computemode_default: return "Default";
    case abi::computemode_exclusive_thread: return "Exclusive_Thread";
    case abi::computemode_prohibited: return "Prohibited";
    case abi::computemode_exclusive_process: return "Exclusive_Process";
    default: return std::to_string(mode);
    }
}

void read_board(NvmlDevice& device, Gpu& gpu) {
    gpu.serial = device.text(Topic::serial);
    gpu.part_number = device.text(Topic::part_number);
    gpu.compute_mode = device.count({Topic::compute_mode}).map(compute_mode_name);
    gpu.persistence_mode = device.flag({Topic::persistence_mode});
    gpu.display_attached = device.flag({Topic::display_mode});
    gpu.virtual_function = device.count({Topic::virtualization}).value_or(0) == abi::gpu_virtualization_mode_vgpu;
    const auto state = device.count({Topic::performance_state});
    if (state.value_or(0) <= abi::pstate_15)
        gpu.performance_level = state.map([](auto n) { return fmt::format("P{}", n); });
}

void read_firmware(NvmlDevice& device, Gpu& gpu) {
    gpu.vbios_version = device.text(Topic::vbios_version);
    std::vector<FirmwareVersion> blocks;
    for (const auto& [block, topic] : {std::pair{"gsp", Topic::gsp_version}, {"inforom", Topic::inforom_version}}) {
        const auto version = device.text(topic);
        if (version)
            blocks.push_back({block, *version});
        else if (version.reason() != Missing::unsupported)
            gpu.firmware = version.reason();
    }
    if (!blocks.empty() && gpu.firmware.missing_as(Missing::unsupported)) gpu.firmware = std::move(blocks);
}

Gpu::Text recovery_action_name(const Reading<std::uint64_t>& action) {
    constexpr unsigned recover_imex_domain = 5; // newer than the header that we are tested against
    if (!action) return action.reason();
    switch (*action) {
    case abi::gpu_recovery_action_none: return std::string("none");
    case abi::gpu_recovery_action_gpu_reset: return std::string("reset");
    case abi::gpu_recovery_action_node_reboot: return std::string("reboot");
    case abi::gpu_recovery_action_drain_p2p: return std::string("drain-p2p");
    case abi::gpu_recovery_action_drain_and_reset: return std::string("drain-and-reset");
    case recover_imex_domain: return std::string("recover-imex");
    default: return Missing::invalid;
    }
}

void read_load(NvmlDevice& device, Needs needs, Gpu& gpu) {
    const Answer rates = device.ask({Topic::utilization});
    gpu.busy_percent = NvmlDevice::measure_in(rates, 0);
    if (!wants_any(needs, Needs::engines)) return;
    gpu.memory_busy_percent = NvmlDevice::measure_in(rates, 1);
    gpu.encoder_busy_percent = device.measure({Topic::encoder});
    gpu.decoder_busy_percent = device.measure({Topic::decoder});
}

/// Degrees come as a signed number in an unsigned one.
Reading<double> degrees(NvmlDevice& device, Question question) {
    const auto value =
        device.count(question).map([](auto n) { return static_cast<double>(static_cast<std::int32_t>(n)); });
    return value && (*value < -200 || *value > 250) ? Missing::invalid : unless_zero(value);
}

/// Newer GPUs say only how far they are from their highest working temperature, and at which distance they slow down.
Reading<double> limit_from_margin(NvmlDevice& device) {
    const auto distance = [&](Question question) -> Reading<double> {
        const Answer answer = device.ask(question);
        if (!answer || answer.numbers.empty()) return NvmlDevice::number_in(answer).reason();
        const auto value = static_cast<std::int32_t>(answer.numbers.front());
        return value < -250 || value > 250 ? Reading<double>(Missing::invalid) : value;
    };
    const auto margin = distance({Topic::temperature_margin});
    if (!margin) return margin;
    const double slowdown = distance({Topic::field, abi::fi_dev_temperature_slowdown_tlimit}).value_or(0);
    return degrees(device, {Topic::temperature, abi::temperature_gpu}).map([&](double now) {
        return now + *margin - slowdown;
    });
}

void read_temperature_limits(NvmlDevice& device, Gpu& gpu) {
    gpu.temperature_edge_limit_c = degrees(device, {Topic::temperature_limit, abi::temperature_threshold_slowdown});
    if (gpu.temperature_edge_limit_c.missing_as(Missing::unsupported))
        gpu.temperature_edge_limit_c = limit_from_margin(device);
    gpu.temperature_memory_limit_c = degrees(device, {Topic::temperature_limit, abi::temperature_threshold_mem_max});
    gpu.temperature_shutdown_c = degrees(device, {Topic::temperature_limit, abi::temperature_threshold_shutdown});
}

void read_power(NvmlDevice& device, Needs needs, Gpu& gpu) {
    if (wants_any(needs, Needs::power)) {
        gpu.power_w = device.measure({Topic::power}, thousandths);
        gpu.power_cap_w = unless_zero(device.measure({Topic::power_cap}, thousandths));
    }
    if (wants_any(needs, Needs::energy)) gpu.energy_j = device.measure({Topic::energy}, thousandths);
    if (!wants_any(needs, Needs::power_limits)) return;
    gpu.power_cap_default_w = unless_zero(device.measure({Topic::power_cap_default}, thousandths));
    const Answer range = device.ask({Topic::power_cap_range});
    gpu.power_cap_min_w = NvmlDevice::measure_in(range, 0, thousandths);
    gpu.power_cap_max_w = NvmlDevice::measure_in(range, 1, thousandths);
}

void read_clocks(NvmlDevice& device, Needs needs, Gpu& gpu) {
    const auto read_pair = [&](Topic topic, Reading<double>& core, Reading<double>& memory) {
        core = device.measure({topic, abi::clock_graphics});
        memory = device.measure({topic, abi::clock_mem});
    };
    if (wants_any(needs, Needs::clocks)) read_pair(Topic::clock, gpu.core_clock_mhz, gpu.memory_clock_mhz);
    if (!wants_any(needs, Needs::clock_limits)) return;
    read_pair(Topic::clock_max, gpu.core_clock_max_mhz, gpu.memory_clock_max_mhz);
    read_pair(Topic::clock_application, gpu.core_clock_application_mhz, gpu.memory_clock_application_mhz);
}

Breakdown errors_by_location(NvmlDevice& device, unsigned type, const Gpu::Count& total) {
    constexpr std::pair<unsigned, std::string_view> locations[] = {
        {abi::memory_location_dram, "dram"},
        {abi::memory_location_sram, "sram"},
        {abi::memory_location_l1_cache, "l1_cache"},
        {abi::memory_location_l2_cache, "l2_cache"},
        {abi::memory_location_register_file, "register_file"},
        {abi::memory_location_texture_memory, "texture_memory"},
        {abi::memory_location_texture_shm, "texture_shared"},
        {abi::memory_location_cbu, "cbu"}};
    if (!total) return total.reason();
    std::vector<NamedCount> parts;
    for (const auto& [location, name] : locations) {
        const auto count = device.count({Topic::ecc_errors_at, type, location});
        if (count.missing_as(Missing::unsupported)) continue;
        if (!count) return count.reason();
        parts.push_back({std::string(name), *count});
        // From Turing on, this one count stands for all the memories that follow.
        if (location == abi::memory_location_sram) break;
    }
    return parts.empty() ? Breakdown() : std::move(parts);
}

void read_ecc(NvmlDevice& device, Gpu& gpu) {
    const auto errors = [&](unsigned type, unsigned span) { return device.count({Topic::ecc_errors, type, span}); };
    gpu.ecc_enabled = device.flag({Topic::ecc_mode});
    gpu.ecc_correctable = errors(abi::memory_error_type_corrected, abi::volatile_ecc);
    gpu.ecc_uncorrectable = errors(abi::memory_error_type_uncorrected, abi::volatile_ecc);
    gpu.ecc_correctable_by_block = errors_by_location(device, abi::memory_error_type_corrected, gpu.ecc_correctable);
    gpu.ecc_uncorrectable_by_block =
        errors_by_location(device, abi::memory_error_type_uncorrected, gpu.ecc_uncorrectable);
    gpu.ecc_correctable_lifetime = errors(abi::memory_error_type_corrected, abi::aggregate_ecc);
    gpu.ecc_uncorrectable_lifetime = errors(abi::memory_error_type_uncorrected, abi::aggregate_ecc);
}

void read_bad_memory(NvmlDevice& device, Gpu& gpu) {
    const auto single = device.count({Topic::retired_pages, abi::page_retirement_cause_multiple_single_bit_ecc_errors});
    const auto twice = device.count({Topic::retired_pages, abi::page_retirement_cause_double_bit_ecc_error});
    gpu.retired_pages_correctable = single;
    gpu.retired_pages_uncorrectable = twice;
    gpu.retired_pages = !single ? single : twice.map([&](std::uint64_t count) { return count + *single; });
    gpu.retired_pages_pending = device.count({Topic::retirement_pending});

    const Answer rows = device.ask({Topic::remapped_rows});
    const auto is_set = [](std::uint64_t number) { return number != 0; };
    gpu.remapped_rows_correctable = NvmlDevice::number_in(rows, 0);
    gpu.remapped_rows_uncorrectable = NvmlDevice::number_in(rows, 1);
    gpu.row_remap_pending = NvmlDevice::number_in(rows, 2).map(is_set);
    gpu.row_remap_failed = NvmlDevice::number_in(rows, 3).map(is_set);

    const Answer repairs = device.ask({Topic::repairs_pending});
    gpu.repair_pending =
        NvmlDevice::number_in(repairs, 1).map([&](auto tpc) { return tpc != 0 || repairs.numbers[0] != 0; });
    gpu.memory_unrepairable = device.flag({Topic::unrepairable_memory});
    gpu.sram_threshold_exceeded = device.flag({Topic::sram_threshold});
}

void read_pcie(NvmlDevice& device, Gpu& gpu) {
    gpu.pcie_width = device.count({Topic::pcie_width});
    gpu.pcie_width_max = device.count({Topic::pcie_width_max});
    gpu.pcie_speed_gt_per_s = speed_of_generation(device.count({Topic::pcie_generation}));
    gpu.pcie_speed_max_gt_per_s = speed_of_generation(device.count({Topic::pcie_generation_max}));
    gpu.pcie_replays = device.count({Topic::pcie_replays});
}

} // namespace

std::uint32_t throttle_reasons_of(std::uint64_t bits) {
    constexpr std::pair<std::uint64_t, std::uint32_t> groups[] = {
        {abi::reason_sw_power_cap, throttle::power},
        {abi::reason_sw_thermal_slowdown | abi::reason_hw_thermal_slowdown, throttle::thermal},
        {abi::reason_hw_slowdown, throttle::hardware_slowdown},
        {abi::reason_hw_power_brake_slowdown, throttle::power_brake},
        {abi::reason_sync_boost, throttle::other}};
    std::uint32_t reasons = 0;
    for (const auto& [mask, reason] : groups)
        if ((bits & mask) != 0) reasons |= reason;
    return reasons;
}

Reading<double> speed_of_generation(const Reading<std::uint64_t>& generation) {
    constexpr double speeds[] = {2.5, 5, 8, 16, 32, 64, 128};
    if (!generation) return generation.reason();
    return *generation >= 1 && *generation <= std::size(speeds) ? Reading(speeds[*generation - 1]) : Missing::invalid;
}

void read_memory(NvmlDevice& device, Gpu& gpu) {
    const Answer memory = device.ask({Topic::memory});
    gpu.memory_total_bytes = NvmlDevice::number_in(memory, 0);
    gpu.memory_used_bytes = NvmlDevice::number_in(memory, 1);
    gpu.memory_reserved_bytes = NvmlDevice::number_in(memory, 2);
}

void read_readings(NvmlDevice& device, Needs needs, Gpu& whole) {
    const auto wants = [&](Needs some) { return wants_any(needs, some); };
    if (wants(Needs::board)) read_board(device, whole);
    if (wants(Needs::board | Needs::availability)) whole.display_active = device.flag({Topic::display_active});
    if (wants(Needs::firmware)) read_firmware(device, whole);
    if (wants(Needs::memory)) {
        read_memory(device, whole);
        whole.device_memory_total_bytes = whole.memory_total_bytes;
        whole.device_memory_used_bytes = whole.memory_used_bytes;
        whole.memory_numa_node = device.small({Topic::numa_node});
    }
    if (wants(Needs::more_memory)) {
        const Answer window = device.ask({Topic::bar1});
        whole.visible_memory_total_bytes = NvmlDevice::number_in(window, 0);
        whole.visible_memory_used_bytes = NvmlDevice::number_in(window, 1);
    }
    if (wants(Needs::busy))
        whole.recovery_action = recovery_action_name(device.count({Topic::field, abi::fi_dev_get_gpu_recovery_action}));
    if (wants(Needs::busy | Needs::engines)) read_load(device, needs, whole);
    if (wants(Needs::temperature | Needs::all_temperatures))
        whole.temperature_edge_c = degrees(device, {Topic::temperature, abi::temperature_gpu});
    if (wants(Needs::all_temperatures)) whole.temperature_memory_c = degrees(device, {Topic::memory_temperature});
    if (wants(Needs::temperature_limits)) read_temperature_limits(device, whole);
    read_power(device, needs, whole);
    read_clocks(device, needs, whole);
    if (wants(Needs::fan)) whole.fan_percent = device.measure({Topic::fan});
    if (wants(Needs::throttle)) whole.throttle_reasons = device.count({Topic::clock_reasons}).map(throttle_reasons_of);
    if (wants(Needs::ecc)) read_ecc(device, whole);
    if (wants(Needs::retired_pages)) read_bad_memory(device, whole);
    if (wants(Needs::pcie)) read_pcie(device, whole);
}

} // namespace gpuward::sources::nvml

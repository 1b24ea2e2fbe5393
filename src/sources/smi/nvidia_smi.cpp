#include "sources/smi/nvidia_smi.hpp"

#include "base/safe_text.hpp"
#include "sources/nvml/readings.hpp"
#include "sources/smi/output.hpp"

// `nvidia-smi --query-gpu=... --format=csv` and `--query-compute-apps`, read by their headings.
namespace gpuward::sources::smi {
namespace {

template <auto member>
void take_switch(Gpu& gpu, std::string_view value) {
    offer(gpu.*member, switch_in(value));
}

/// "0x233010DE": the device, then the vendor.
template <auto member>
void take_upper_id(Gpu& gpu, std::string_view value) {
    if (value.size() == 10) take_hex<member>(gpu, value.substr(0, 6));
}

template <auto member>
void take_pcie_generation(Gpu& gpu, std::string_view value) {
    offer(gpu.*member, nvml::speed_of_generation(count_in(value)));
}

void take_clock_events(Gpu& gpu, std::string_view value) {
    const auto bits = parse_unsigned(value, 16);
    offer(gpu.throttle_reasons, bits ? Reading(nvml::throttle_reasons_of(*bits)) : count_in(value).reason());
}

void take_capability(Gpu& gpu, std::string_view value) {
    const auto major = parse_unsigned(take_until(value, '.'));
    const auto minor = parse_unsigned(value);
    if (major && minor) gpu.architecture = fmt::format("sm_{}{}", *major, *minor);
}

void take_mig_mode(Gpu& gpu, std::string_view value) {
    if (switch_in(value).value_or(false)) gpu.compute_partition = std::string("MIG");
}

void take_pending_retirement(Gpu& gpu, std::string_view value) {
    offer(gpu.retired_pages_pending, switch_in(value).map([](bool pending) -> std::uint64_t { return pending; }));
}

constexpr ReadingKey nvidia_smi_columns[] = {
    {"name", take_name},
    {"gpu_name", take_name},
    {"pci.bus_id", take_address},
    {"gpu_bus_id", take_address},
    {"uuid", take_text<&Gpu::uuid>},
    {"gpu_uuid", take_text<&Gpu::uuid>},
    {"serial", take_serial},
    {"gpu_serial", take_serial},
    {"driver_version", take_text<&Gpu::driver_version>},
    {"vbios_version", take_text<&Gpu::vbios_version>},
    {"compute_cap", take_capability},
    {"compute_mode", take_text<&Gpu::compute_mode>},
    {"mig.mode.current", take_mig_mode},
    {"pstate", take_text<&Gpu::performance_level>},
    {"pci.device_id", take_upper_id<&Gpu::pci_device_id>},
    {"pci.sub_device_id", take_upper_id<&Gpu::pci_subsystem_id>},
    {"persistence_mode", take_switch<&Gpu::persistence_mode>},
    {"display_active", take_switch<&Gpu::display_active>},
    {"display_attached", take_switch<&Gpu::display_attached>},
    {"memory.total", take_mebibytes<&Gpu::memory_total_bytes>},
    {"memory.used", take_mebibytes<&Gpu::memory_used_bytes>},
    {"memory.reserved", take_mebibytes<&Gpu::memory_reserved_bytes>},
    {"utilization.gpu", take_percent<&Gpu::busy_percent>},
    {"utilization.memory", take_percent<&Gpu::memory_busy_percent>},
    {"utilization.encoder", take_percent<&Gpu::encoder_busy_percent>},
    {"utilization.decoder", take_percent<&Gpu::decoder_busy_percent>},
    {"temperature.gpu", take_celsius<&Gpu::temperature_edge_c>},
    {"temperature.memory", take_celsius<&Gpu::temperature_memory_c>},
    {"fan.speed", take_number<&Gpu::fan_percent, 0, 200>},
    {"power.draw", take_measure<&Gpu::power_w>},
    {"enforced.power.limit", take_limit<&Gpu::power_cap_w>},
    {"power.limit", take_limit<&Gpu::power_cap_w>},
    {"power.default_limit", take_limit<&Gpu::power_cap_default_w>},
    {"power.min_limit", take_measure<&Gpu::power_cap_min_w>},
    {"power.max_limit", take_limit<&Gpu::power_cap_max_w>},
    {"clocks.current.graphics", take_measure<&Gpu::core_clock_mhz>},
    {"clocks.current.memory", take_measure<&Gpu::memory_clock_mhz>},
    {"clocks.max.graphics", take_limit<&Gpu::core_clock_max_mhz>},
    {"clocks.max.memory", take_limit<&Gpu::memory_clock_max_mhz>},
    {"clocks.applications.graphics", take_limit<&Gpu::core_clock_application_mhz>},
    {"clocks.applications.memory", take_limit<&Gpu::memory_clock_application_mhz>},
    {"clocks_event_reasons.active", take_clock_events},
    {"clocks_throttle_reasons.active", take_clock_events},
    {"pcie.link.width.current", take_count<&Gpu::pcie_width>},
    {"pcie.link.width.max", take_count<&Gpu::pcie_width_max>},
    {"pcie.link.gen.current", take_pcie_generation<&Gpu::pcie_speed_gt_per_s>},
    {"pcie.link.gen.max", take_pcie_generation<&Gpu::pcie_speed_max_gt_per_s>},
    {"ecc.mode.current", take_switch<&Gpu::ecc_enabled>},
    {"ecc.errors.corrected.volatile.total", take_count<&Gpu::ecc_correctable>},
    {"ecc.errors.uncorrected.volatile.total", take_count<&Gpu::ecc_uncorrectable>},
    {"ecc.errors.corrected.aggregate.total", take_count<&Gpu::ecc_correctable_lifetime>},
    {"ecc.errors.uncorrected.aggregate.total", take_count<&Gpu::ecc_uncorrectable_lifetime>},
    {"retired_pages.single_bit_ecc.count", take_count<&Gpu::retired_pages_correctable>},
    {"retired_pages.double_bit.count", take_count<&Gpu::retired_pages_uncorrectable>},
    {"retired_pages.pending", take_pending_retirement},
    {"remapped_rows.correctable", take_count<&Gpu::remapped_rows_correctable>},
    {"remapped_rows.uncorrectable", take_count<&Gpu::remapped_rows_uncorrectable>},
    {"remapped_rows.pending", take_switch<&Gpu::row_remap_pending>},
    {"remapped_rows.failure", take_switch<&Gpu::row_remap_failed>},
    {"ecc.errors.uncorrected.aggregate.sram.thresholdExceeded", take_switch<&Gpu::sram_threshold_exceeded>},
};

std::vector<std::string_view> csv_headings(std::string_view line) {
    constexpr std::size_t most_columns = 2000;
    std::vector<std::string_view> names = split(line, ',');
    for (std::string_view& name : names) name = trim(take_until(name, '['));
    const auto names_a_gpu = [](std::string_view name) {
        return name == "index" || name == "pci.bus_id" || name == "gpu_bus_id";
    };
    if (names.size() > most_columns || std::ranges::none_of(names, names_a_gpu)) names.clear();
    return names;
}

Gpu* gpu_of_row(const CsvRow& row, VendorReport& report) {
    if (const auto index = row["index"]) return numbered_gpu(report, *index);
    const auto pci = PciAddress::parse(row["gpu_bus_id"].value_or(row["pci.bus_id"].value_or("")));
    if (!pci) return nullptr;
    for (auto& [number, gpu] : report.gpus) {
        if (gpu.pci == pci) return &gpu;
    }
    return numbered_gpu(report, std::to_string(report.gpus.empty() ? 0 : report.gpus.rbegin()->first + 1));
}

void take_row(const CsvRow& row, Gpu& gpu, VendorReport& report) {
    for (const ReadingKey& column : nvidia_smi_columns) {
        if (const auto value = row[column.name]) column.take(gpu, *value);
    }
    if (gpu.retired_pages_correctable && gpu.retired_pages_uncorrectable) {
        gpu.retired_pages = *gpu.retired_pages_correctable + *gpu.retired_pages_uncorrectable;
    }
    const auto pid = row["pid"];
    if (!pid) return take_health(row, gpu, report);
    ListedProcess* process = numbered_process(report, *pid);
    if (process == nullptr) return note_unreadable_process(report, fmt::format("PID {}", *pid));
    const std::string_view path = row["process_name"].value_or("");
    if (!path.starts_with('[')) offer(process->name, text_in(last_name(path)));
    GpuUse& use = process->uses[*gpu.vendor_index];
    use.memory_bytes = bytes_in(row["used_gpu_memory"].value_or(row["used_memory"].value_or("")), "MiB");
    use.compute = true;
}

} // namespace

Result<> parse_nvidia_smi(std::string_view output, VendorReport& report) {
    const std::string text = strip_terminal_codes(output);
    std::vector<std::string_view> headings;
    const std::vector<std::string_view> lines = split_lines(text);
    bool understood = read_repairs(lines, report);
    for (const std::string_view line : lines) {
        if (take_unreachable_gpu(line, report) || take_failed_start(line, report)) {
            understood = true;
        } else if (headings.empty()) {
            headings = csv_headings(line);
        } else {
            const CsvRow row(headings, line);
            Gpu* gpu = row.fits() ? gpu_of_row(row, report) : nullptr;
            if (gpu != nullptr) take_row(row, *gpu, report);
            if (gpu == nullptr && row.looks_like_data()) {
                return fail("it printed the row {}, which does not fit the headings", excerpt(line));
            }
        }
    }
    if (headings.empty() && !understood) return unknown_shape(text);
    report.lists_processes |= std::ranges::count(headings, "pid") > 0;
    return {};
}

} // namespace gpuward::sources::smi

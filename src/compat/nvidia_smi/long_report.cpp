#include "compat/nvidia_smi/long_report.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/times.hpp"
#include "compat/nvidia_smi/nvidia_query.hpp"

namespace gpuward::nvidia_smi {
namespace {

struct ReportLine {
    std::string_view label;   // with its indent within the GPU's block
    std::string_view field{}; // empty for a heading
    std::string_view suffix{};
};

struct ReportPart {
    std::string_view section; // as -d names it; empty where only the whole report has it
    std::vector<ReportLine> lines;
};

constexpr std::string_view process_section = "PIDS";

// The labels and their order are those of driver 550. ECC errors are laid out as for GPUs before Turing, the one form
// that has totals.
// clang-format off
const std::vector<ReportPart>& report_parts() {
    static const std::vector<ReportPart> parts{
        {"", {
            {"Product Name", "name"},
            {"Display Mode", "display_mode"},
            {"Display Active", "display_active"},
            {"Persistence Mode", "persistence_mode"},
            {"MIG Mode"},
            {"    Current", "mig.mode.current"},
            {"Serial Number", "serial"},
            {"GPU UUID", "uuid"},
            {"Minor Number", "minor_number"},
            {"VBIOS Version", "vbios_version"},
            {"Board Part Number", "part_number"},
            {"GPU Recovery Action", "gpu_recovery_action"},
            {"PCI"},
            {"    Bus", "pci.bus"},
            {"    Device", "pci.device"},
            {"    Domain", "pci.domain"},
            {"    Device Id", "pci.device_id"},
            {"    Bus Id", "pci.bus_id"},
            {"    GPU Link Info"},
            {"        PCIe Generation"},
            {"            Max", "pcie.link.gen.max"},
            {"            Current", "pcie.link.gen.current"},
            {"        Link Width"},
            {"            Max", "pcie.link.width.max", "x"},
            {"            Current", "pcie.link.width.current", "x"},
            {"    Replays Since Reset", "pcie.replays"},
            {"Fan Speed", "fan.speed"}}},
        {"PERFORMANCE", {
            {"Performance State", "pstate"},
            {"Clocks Event Reasons"},
            {"    SW Power Cap", "clocks_event_reasons.sw_power_cap"},
            {"    HW Slowdown", "clocks_event_reasons.hw_slowdown"},
            {"        HW Thermal Slowdown", "clocks_event_reasons.hw_thermal_slowdown"},
            {"        HW Power Brake Slowdown", "clocks_event_reasons.hw_power_brake_slowdown"},
            {"    SW Thermal Slowdown", "clocks_event_reasons.sw_thermal_slowdown"}}},
        {"MEMORY", {
            {"FB Memory Usage"},
            {"    Total", "memory.total"},
            {"    Reserved", "memory.reserved"},
            {"    Used", "memory.used"},
            {"    Free", "memory.free"},
            {"BAR1 Memory Usage"},
            {"    Total", "bar1.total"},
            {"    Used", "bar1.used"},
            {"    Free", "bar1.free"}}},
        {"COMPUTE", {
            {"Compute Mode", "compute_mode"}}},
        {"UTILIZATION", {
            {"Utilization"},
            {"    Gpu", "utilization.gpu"},
            {"    Memory", "utilization.memory"},
            {"    Encoder", "utilization.encoder"},
            {"    Decoder", "utilization.decoder"}}},
        {"ECC", {
            {"ECC Mode"},
            {"    Current", "ecc.mode.current"},
            {"ECC Errors"},
            {"    Volatile"},
            {"        Single Bit"},
            {"            Total", "ecc.errors.corrected.volatile.total"},
            {"        Double Bit"},
            {"            Total", "ecc.errors.uncorrected.volatile.total"},
            {"    Aggregate"},
            {"        Single Bit"},
            {"            Total", "ecc.errors.corrected.aggregate.total"},
            {"        Double Bit"},
            {"            Total", "ecc.errors.uncorrected.aggregate.total"}}},
        {"PAGE_RETIREMENT", {
            {"Retired Pages"},
            {"    Single Bit ECC", "retired_pages.single_bit_ecc.count"},
            {"    Double Bit ECC", "retired_pages.double_bit.count"},
            {"    Pending Page Blacklist", "retired_pages.pending"}}},
        {"ROW_REMAPPER", {
            {"Remapped Rows"},
            {"    Correctable Error", "remapped_rows.correctable"},
            {"    Uncorrectable Error", "remapped_rows.uncorrectable"},
            {"    Pending", "remapped_rows.pending"},
            {"    Remapping Failure Occurred", "remapped_rows.failure"}}},
        {"TEMPERATURE", {
            {"Temperature"},
            {"    GPU Current Temp", "temperature.gpu", " C"},
            {"    GPU Shutdown Temp", "temperature.shutdown", " C"},
            {"    GPU Slowdown Temp", "temperature.slowdown", " C"},
            {"    Memory Current Temp", "temperature.memory", " C"},
            {"    Memory Max Operating Temp", "temperature.memory.limit", " C"}}},
        {"POWER", {
            {"GPU Power Readings"},
            {"    Power Draw", "power.draw"},
            {"    Current Power Limit", "enforced.power.limit"},
            {"    Default Power Limit", "power.default_limit"},
            {"    Min Power Limit", "power.min_limit"},
            {"    Max Power Limit", "power.max_limit"}}},
        {"CLOCK", {
            {"Clocks"},
            {"    Graphics", "clocks.current.graphics"},
            {"    SM", "clocks.current.sm"},
            {"    Memory", "clocks.current.memory"},
            {"Applications Clocks"},
            {"    Graphics", "clocks.applications.graphics"},
            {"    Memory", "clocks.applications.memory"},
            {"Max Clocks"},
            {"    Graphics", "clocks.max.graphics"},
            {"    SM", "clocks.max.sm"},
            {"    Memory", "clocks.max.memory"}}},
        {"VOLTAGE", {
            {"Voltage"},
            {"    Graphics", "voltage"}}},
        {"", {
            {"Fabric"},
            {"    State", "fabric.state"},
            {"    Status", "fabric.status"}}},
    };
    return parts;
}

constexpr ReportLine process_lines[] = {
    {"    GPU instance ID", "process.gpu_instance"},
    {"    Compute instance ID", "process.compute_instance"},
    {"    Process ID", "pid"},
    {"        Type", "process.type"},
    {"        Name", "process_name"},
    {"        Used GPU Memory", "used_gpu_memory"},
};
// clang-format on

std::string labelled(std::string_view label, std::string_view value) {
    return fmt::format("{:<42}: {}\n", label, value);
}

std::string report_lines(std::span<const ReportLine> lines, const NvidiaRow& row) {
    std::string text;
    for (const ReportLine& line : lines) {
        const std::string label = fmt::format("    {}", line.label);
        if (line.field.empty()) {
            text += label + '\n';
            continue;
        }
        const std::string value = plain_value(line.field, row);
        // Older drivers have no such line, and countless scripts look for "Free" within four lines of "GPU".
        if (value == absent_value && line.field == "memory.reserved") continue;
        text += labelled(label, value == absent_value ? value : value + std::string(line.suffix));
    }
    return text;
}

std::string processes_text(const NvidiaRow& gpu) {
    const std::vector<NvidiaRow> rows = process_rows_of(gpu);
    // Scripts take "None" to mean that the GPU is free.
    if (rows.empty())
        return labelled("    Processes", gpu.snapshot->compute_processes_complete ? "None" : absent_value);
    std::string text = "    Processes\n";
    for (const NvidiaRow& row : rows) text += report_lines(process_lines, row);
    return text;
}

} // namespace

Result<LongReport> LongReport::parse(std::span<const std::string> sections) {
    std::vector<std::string_view> known{process_section};
    for (const ReportPart& part : report_parts()) {
        if (!part.section.empty()) known.push_back(part.section);
    }
    std::ranges::sort(known);
    LongReport report;
    for (const std::string& typed : sections) {
        const auto found = std::ranges::find_if(known, [&](auto name) { return equal_ignoring_case(name, typed); });
        if (found == known.end()) {
            return fail_usage("Failed to parse --display/-d flags: {} is not one of {}", typed, join(known, ", "));
        }
        report.sections_.emplace_back(*found);
    }
    return report;
}

bool LongReport::shows(std::string_view section) const {
    return sections_.empty() || std::ranges::count(sections_, section) > 0;
}

Needs LongReport::needs() const {
    Needs needs = field_named("driver_version").needs;
    const auto add = [&](std::span<const ReportLine> lines) {
        for (const ReportLine& line : lines) {
            if (!line.field.empty()) needs |= field_named(line.field).needs;
        }
    };
    for (const ReportPart& part : report_parts()) {
        if (shows(part.section)) add(part.lines);
    }
    if (shows(process_section)) add(process_lines);
    return needs;
}

std::string LongReport::text(std::span<const NvidiaRow> gpus) const {
    const Snapshot& snapshot = *gpus.front().snapshot;
    std::string text = "\n==============NVSMI LOG==============\n\n";
    text += labelled("Timestamp", format_local_time(snapshot.time, "%a %b %e %H:%M:%S %Y"));
    text += labelled("Driver Version", driver_version_of(snapshot)) + labelled("CUDA Version", absent_value) + '\n';
    text += labelled("Attached GPUs", std::to_string(gpus.front().count));
    for (const NvidiaRow& gpu : gpus) {
        text += fmt::format("GPU {}\n", plain_value("pci.bus_id", gpu));
        for (const ReportPart& part : report_parts()) {
            if (shows(part.section)) text += report_lines(part.lines, gpu);
        }
        if (shows(process_section)) text += processes_text(gpu);
        text += '\n';
    }
    return text;
}

} // namespace gpuward::nvidia_smi

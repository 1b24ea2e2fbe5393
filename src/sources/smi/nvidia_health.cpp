#include "sources/smi/nvidia_smi.hpp"
#include "sources/smi/output.hpp"

namespace gpuward::sources::smi {
namespace {

Gpu::Text words_under(const CsvRow& row, std::string_view heading) {
    return text_in(to_lower(row[heading].value_or("")));
}

/// Versions differ in the words around these, as in "Reset" and "GPU Reset".
Gpu::Text recovery_action_in(const CsvRow& row) {
    constexpr std::pair<std::string_view, std::string_view> actions[] = {{"drain and reset", "drain-and-reset"},
                                                                         {"p2p", "drain-p2p"},
                                                                         {"imex", "recover-imex"},
                                                                         {"reboot", "reboot"},
                                                                         {"reset", "reset"},
                                                                         {"none", "none"}};
    const auto words = words_under(row, "gpu_recovery_action");
    if (!words) return words.reason();
    for (const auto& [word, action] : actions) {
        if (contains(*words, word)) return std::string(action);
    }
    return Missing::invalid;
}

/// What drivers said before they had a recovery action.
Gpu::Text reset_status_in(const CsvRow& row) {
    const auto reset = switch_in(row["reset_status.reset_required"].value_or(""));
    const auto drain = switch_in(row["reset_status.drain_and_reset_recommended"].value_or(""));
    if (reset.value_or(false)) return std::string("reset");
    if (drain.value_or(false)) return std::string("drain-and-reset");
    return reset.map([](bool) { return std::string("none"); });
}

Gpu::Text fabric_state_in(const CsvRow& row) {
    const auto state = words_under(row, "fabric.state");
    if (!state) return state.reason();
    if (*state == "not started") return std::string("not-started");
    if (*state == "in progress") return std::string("in-progress");
    // The status is the name of the error that ended the registration.
    const std::string status = to_lower(row["fabric.status"].value_or(""));
    if (*state != "completed" || status.empty() || contains(status, "n/a")) return Missing::invalid;
    return std::string(contains(status, "success") ? "completed" : "failed");
}

/// The worst condition that the row shows.
Gpu::Text fabric_health_in(const CsvRow& row) {
    const auto part = [&](std::string_view name) { return words_under(row, fmt::format("fabric.health.{}", name)); };
    const auto says = [&](std::string_view name, std::string_view word) { return part(name).value_or("") == word; };
    if (part("incorrect_configuration").value_or("none") != "none") return std::string("misconfigured");
    if (says("route_unhealthy", "true")) return std::string("bad-route");
    if (says("bandwidth", "degraded") || says("summary", "limited capacity")) return std::string("degraded");
    if (says("route_recovery_in_progress", "true") || says("access_timeout_recovery", "true"))
        return std::string("recovering");
    if (says("summary", "unhealthy")) return std::string("unhealthy");
    if (says("summary", "healthy") || says("bandwidth", "full")) return std::string("healthy");
    return part("summary") ? Missing::invalid : part("summary").reason();
}

void add_trouble(VendorReport& report, UnreadGpu trouble) {
    const auto is_same = [&](const UnreadGpu& other) {
        return other.number == trouble.number && other.pci == trouble.pci;
    };
    if (report.unread_gpus.size() < gpu_limit && std::ranges::none_of(report.unread_gpus, is_same))
        report.unread_gpus.push_back(std::move(trouble));
}

/// Healthy cards can give an error for a fan or for power, so a bare error counts only where no sensor answers.
void take_trouble(const CsvRow& row, const Gpu& gpu, VendorReport& report) {
    for (const std::string_view cell : row.cells()) {
        const auto value = text_in(cell);
        if (value.missing_as(Missing::gone) || value.missing_as(Missing::resetting))
            return add_trouble(report, {*gpu.vendor_index, gpu.pci, value.reason(), excerpt(cell)});
    }
    const std::string_view temperature = row["temperature.gpu"].value_or("");
    if (text_in(temperature).missing_as(Missing::invalid) && !gpu.busy_percent && !gpu.power_w)
        add_trouble(report, {*gpu.vendor_index, gpu.pci, Missing::gone, excerpt(temperature)});
}

} // namespace

void take_health(const CsvRow& row, Gpu& gpu, VendorReport& report) {
    offer(gpu.recovery_action, recovery_action_in(row).or_else(reset_status_in(row)));
    offer(gpu.fabric_state, fabric_state_in(row));
    if (gpu.fabric_state.value_or("") == "completed") offer(gpu.fabric_health, fabric_health_in(row));
    take_trouble(row, gpu, report);
}

/// "Unable to determine the device handle for GPU1: 0000:2A:00.0: Unknown Error". Older versions give no number, and
/// then list no GPU at all.
bool take_unreachable_gpu(std::string_view line, VendorReport& report) {
    constexpr std::string_view marker = " the device handle for gpu";
    const std::string lower = to_lower(trim(line));
    const std::size_t place = lower.find(marker);
    if (!lower.starts_with("unable to ") || place == std::string::npos) return false;
    UnreadGpu trouble{.words = excerpt(line)};
    std::string_view rest = std::string_view(lower).substr(place + marker.size());
    for (std::size_t end = 0; !trouble.pci && (end = rest.find(": ")) != std::string_view::npos;) {
        const std::string_view label = rest.substr(0, end);
        rest.remove_prefix(end + 2);
        trouble.pci = PciAddress::parse(label);
        if (const auto number = index_in(label); number && *number < static_cast<int>(gpu_limit))
            trouble.number = *number;
    }
    const auto why = text_in(rest);
    if (why.missing_as(Missing::denied) || why.missing_as(Missing::resetting)) trouble.reason = why.reason();
    report.gpus_complete &= trouble.number.has_value();
    add_trouble(report, std::move(trouble));
    return true;
}

/// "Failed to initialize NVML: Driver/library version mismatch". Other reasons may lie in how the caller was set up.
bool take_failed_start(std::string_view line, VendorReport& report) {
    const std::string lower = to_lower(line);
    std::string_view reason = lower;
    if (take_until(reason, ':') != "failed to initialize nvml") return false;
    const auto why = text_in(reason);
    if (!contains(reason, "version mismatch") && !why.missing_as(Missing::gone) && !why.missing_as(Missing::resetting))
        return false;
    report.fault = "it said " + excerpt(line);
    return true;
}

bool read_repairs(std::span<const std::string_view> lines, VendorReport& report) {
    bool found = false;
    Gpu* gpu = nullptr;
    for (std::string_view line : lines) {
        if (const auto pci = line.starts_with("GPU ") ? PciAddress::parse(line.substr(4)) : std::nullopt) {
            const auto listed = std::ranges::find(report.gpus, pci, [](const auto& each) { return each.second.pci; });
            gpu = listed == report.gpus.end() ? nullptr : &listed->second;
            found |= gpu != nullptr;
        }
        if (gpu == nullptr) continue;
        const std::string_view key = trim(take_until(line, ':'));
        if (key == "Unrepairable Memory") offer(gpu->memory_unrepairable, switch_in(line));
        if (key == "SRAM Threshold Exceeded") offer(gpu->sram_threshold_exceeded, switch_in(line));
        // There are two kinds of repair, and a "No" for one says nothing about the other.
        const bool is_repair = key == "Channel Repair Pending" || key == "TPC Repair Pending";
        if (is_repair && !gpu->repair_pending.value_or(false))
            gpu->repair_pending = switch_in(line).or_else(gpu->repair_pending);
    }
    return found;
}

} // namespace gpuward::sources::smi

#include <algorithm>
#include <set>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "sources/smi/output.hpp"
#include "sources/smi/values.hpp"

// `amd-smi list|static|metric|process --json`.
namespace gpuward::sources::smi {
namespace {

/// amd-smi's UUID carries the unique ID: AAff73a1-0000-1000-80BB-CCCCCCCCCCCC stands for AABBCCCCCCCCCCCC.
void take_amd_uuid(Gpu& gpu, std::string_view value) {
    if (value.size() != 36) return;
    take_unique_id(gpu, fmt::format("{}{}{}", value.substr(0, 2), value.substr(21, 2), value.substr(24)));
}

void take_amd_level(Gpu& gpu, std::string_view value) {
    constexpr std::string_view prefix = "AMDSMI_DEV_PERF_LEVEL_";
    offer(gpu.performance_level, text_in(to_lower(value.starts_with(prefix) ? value.substr(prefix.size()) : value)));
}

void take_amd_throttle(Gpu& gpu, std::string_view value) {
    if (value == "UNTHROTTLED") gpu.throttle_reasons = 0U;
    if (value == "THROTTLED") gpu.throttle_reasons = throttle::other;
}

void take_amd_energy(Gpu& gpu, std::string_view value) {
    // Cards with no counter give 0.
    if (const auto joules = number_in(value, 0, 1e18); joules != Reading(0.0)) offer(gpu.energy_j, joules);
}

void take_amd_driver(Gpu& gpu, std::string_view value) {
    constexpr std::string_view banner = "Linuxversion"; // where the driver is the kernel's own
    if (value.starts_with(banner)) value = value.substr(0, value.find('(')).substr(banner.size());
    offer(gpu.driver_version, text_in(value));
}

constexpr ReadingKey amd_smi_keys[] = {
    {"bdf", take_address},
    {"bus/bdf", take_address},
    {"asic/asic_serial", take_unique_id},
    {"uuid", take_amd_uuid},
    {"kfd_id", take_kfd_gpu_id},
    {"node_id", take_index<&Gpu::kfd_node>},
    {"partition_id", take_partition},
    {"partition/partition_id", take_partition},
    {"partition/compute_partition", take_text<&Gpu::compute_partition>},
    {"partition/accelerator_partition", take_text<&Gpu::compute_partition>},
    {"partition/memory_partition", take_text<&Gpu::memory_partition>},
    {"asic/market_name", take_name},
    {"board/product_name", take_name},
    {"asic/device_id", take_hex<&Gpu::pci_device_id>},
    {"asic/subsystem_id", take_hex<&Gpu::pci_subsystem_id>},
    {"asic/num_compute_units", take_index<&Gpu::compute_units>},
    {"asic/target_graphics_version", take_architecture},
    {"board/product_serial", take_serial},
    {"board/model_number", take_text<&Gpu::part_number>},
    {"vbios/part_number", take_text<&Gpu::vbios_version>},
    {"ifwi/part_number", take_text<&Gpu::vbios_version>},
    {"driver/version", take_amd_driver},
    {"driver/driver_version", take_amd_driver},
    {"numa/node", take_index<&Gpu::numa_node>},
    {"bus/max_pcie_width", take_count<&Gpu::pcie_width_max>},
    {"bus/max_pcie_speed", take_limit<&Gpu::pcie_speed_max_gt_per_s>},
    {"limit/socket_power", take_limit<&Gpu::power_cap_w>},
    {"limit/current_power", take_limit<&Gpu::power_cap_w>},
    {"limit/max_power", take_limit<&Gpu::power_cap_max_w>},
    {"limit/min_power", take_measure<&Gpu::power_cap_min_w>},
    {"limit/ppt0/socket_power_limit", take_limit<&Gpu::power_cap_w>},
    {"limit/ppt0/max_power_limit", take_limit<&Gpu::power_cap_max_w>},
    {"limit/ppt0/min_power_limit", take_measure<&Gpu::power_cap_min_w>},
    {"limit/slowdown_edge_temperature", take_limit<&Gpu::temperature_edge_limit_c>},
    {"limit/slowdown_hotspot_temperature", take_limit<&Gpu::temperature_junction_limit_c>},
    {"limit/slowdown_vram_temperature", take_limit<&Gpu::temperature_memory_limit_c>},
    {"limit/shutdown_hotspot_temperature", take_limit<&Gpu::temperature_shutdown_c>},
    {"limit/shutdown_edge_temperature", take_limit<&Gpu::temperature_shutdown_c>},
    {"ras/bad_page_threshold", take_count<&Gpu::retired_pages_limit>},
    {"mem_usage/total_vram", take_mebibytes<&Gpu::memory_total_bytes>},
    {"mem_usage/used_vram", take_mebibytes<&Gpu::memory_used_bytes>},
    {"mem_usage/total_visible_vram", take_mebibytes<&Gpu::visible_memory_total_bytes>},
    {"mem_usage/used_visible_vram", take_mebibytes<&Gpu::visible_memory_used_bytes>},
    {"mem_usage/total_gtt", take_mebibytes<&Gpu::gtt_total_bytes>},
    {"mem_usage/used_gtt", take_mebibytes<&Gpu::gtt_used_bytes>},
    {"mem_usage/vram", take_mebibytes<&Gpu::memory_total_bytes>},
    {"vram/size", take_mebibytes<&Gpu::memory_total_bytes>},
    {"vram/vram_size_mb", take_mebibytes<&Gpu::memory_total_bytes>},
    {"usage/gfx_activity", take_percent<&Gpu::busy_percent>},
    {"usage/gfx_usage", take_percent<&Gpu::busy_percent>},
    {"usage/umc_activity", take_percent<&Gpu::memory_busy_percent>},
    {"usage/mem_usage", take_percent<&Gpu::memory_busy_percent>},
    {"power/socket_power", take_measure<&Gpu::power_w>},
    {"power/current_socket_power", take_measure<&Gpu::power_w>},
    {"power/average_socket_power", take_measure<&Gpu::power_w>},
    {"power/current_power", take_measure<&Gpu::power_w>},
    {"power/gfx_voltage", take_millivolts},
    {"power/throttle_status", take_amd_throttle},
    {"energy/total_energy_consumption", take_amd_energy},
    {"clock/gfx_0/clk", take_measure<&Gpu::core_clock_mhz>},
    {"clock/gfx_0/max_clk", take_limit<&Gpu::core_clock_max_mhz>},
    {"clock/mem_0/clk", take_measure<&Gpu::memory_clock_mhz>},
    {"clock/mem_0/max_clk", take_limit<&Gpu::memory_clock_max_mhz>},
    {"clock/gfx/cur_clk", take_measure<&Gpu::core_clock_mhz>},
    {"clock/mem/cur_clk", take_measure<&Gpu::memory_clock_mhz>},
    {"temperature/edge", take_celsius<&Gpu::temperature_edge_c>},
    {"temperature/hotspot", take_celsius<&Gpu::temperature_junction_c>},
    {"temperature/mem", take_celsius<&Gpu::temperature_memory_c>},
    {"pcie/width", take_count<&Gpu::pcie_width>},
    {"pcie/speed", take_limit<&Gpu::pcie_speed_gt_per_s>},
    {"pcie/current_lanes", take_count<&Gpu::pcie_width>},
    {"pcie/current_speed", take_limit<&Gpu::pcie_speed_gt_per_s>},
    {"pcie/replay_count", take_count<&Gpu::pcie_replays>},
    {"ecc/total_correctable_count", take_count<&Gpu::ecc_correctable>},
    {"ecc/total_uncorrectable_count", take_count<&Gpu::ecc_uncorrectable>},
    {"ecc/total_correctable", take_count<&Gpu::ecc_correctable>},
    {"ecc/total_uncorrectable", take_count<&Gpu::ecc_uncorrectable>},
    {"ecc/correctable", take_count<&Gpu::ecc_correctable>},
    {"ecc/uncorrectable", take_count<&Gpu::ecc_uncorrectable>},
    {"ecc/total_deferred_count", take_count<&Gpu::ecc_deferred>},
    {"fan/rpm", take_measure<&Gpu::fan_rpm>},
    {"fan/usage", take_percent<&Gpu::fan_percent>},
    {"perf_level", take_amd_level},
};

/// Since 6.1 a quantity is {"value": 6, "unit": "W"}. Before that it was "6 W", or a bare number.
std::string spelled(const Json& value) {
    if (!value.is(Json::Kind::object)) return value.text;
    return value["value"].text.empty() ? "" : fmt::format("{} {}", value["value"].text, value["unit"].text);
}

void lower_keys(Json& value) {
    value.key = to_lower(value.key);
    for (Json& item : value.items) lower_keys(item);
}

const Json* at_path(const Json& entry, std::string_view path) {
    const Json* found = &entry;
    while (found != nullptr && !path.empty()) found = found->find(take_until(path, '/'));
    return found;
}

void add_amd_process(VendorReport& report, int gpu, const Json& info) {
    if (info.text.starts_with("No running processes")) return;
    ListedProcess* process = numbered_process(report, info["pid"].text);
    if (process == nullptr) {
        // Older versions put "N/A" in place of a process that they could not read.
        return note_unreadable_process(report,
                                       fmt::format("GPU {}: {}", gpu, info.text.empty() ? "no PID" : info.text));
    }
    const std::string_view path = info["name"].text;
    offer(process->name, text_in(last_name(path)));
    // `mem_usage` is exact, but is 0 for a caller outside the render group, who still gets `vram_mem`.
    const auto exact = bytes_in(spelled(info["mem_usage"]), "B");
    const auto rough = bytes_in(spelled(info["memory_usage"]["vram_mem"]), "B");
    GpuUse& use = process->uses[gpu];
    use.memory_bytes = exact.value_or(0) > 0 ? exact : rough.or_else(exact);
    use.gtt_bytes = bytes_in(spelled(info["memory_usage"]["gtt_mem"]), "B");
    use.compute = true;
}

/// False where the entry holds nothing that we know, which is never taken for a GPU with no readings.
/// A GPU whose entry has a list of processes is added to `with_lists`.
bool add_amd_entry(VendorReport& report, const Json& entry, std::set<int>& with_lists) {
    const Json* listing = entry.find("process_list");
    const Json* single = entry.find("process_info");
    const auto has = [&](const ReadingKey& key) { return at_path(entry, key.name) != nullptr; };
    if (listing == nullptr && single == nullptr && std::ranges::none_of(amd_smi_keys, has)) return false;
    Gpu* gpu = numbered_gpu(report, entry["gpu"].text);
    if (gpu == nullptr) return false;

    for (const ReadingKey& key : amd_smi_keys) {
        if (const Json* value = at_path(entry, key.name)) key.take(*gpu, spelled(*value));
    }
    if (single != nullptr) add_amd_process(report, *gpu->vendor_index, *single);
    for (const Json& item : entry["process_list"].items)
        add_amd_process(report, *gpu->vendor_index, item["process_info"]);
    if (single != nullptr || entry["process_list"].is(Json::Kind::array)) with_lists.insert(*gpu->vendor_index);
    return true;
}

/// amd-smi lists processes GPU by GPU, so the list is whole only with a part for each.
void note_amd_lists(VendorReport& report, const std::set<int>& with_lists) {
    if (with_lists.empty()) return;
    report.lists_processes = true;
    for (const auto& [number, gpu] : report.gpus) {
        if (with_lists.contains(number) || !report.process_gap.empty()) continue;
        report.process_gap = fmt::format("it gave no list of processes for GPU {}", number);
    }
}

} // namespace

Result<> parse_amd_smi(std::string_view output, VendorReport& report) {
    const std::string text = strip_terminal_codes(output);
    auto documents = json_documents(text);
    if (!documents) return pass_on(documents);
    bool understood = false;
    std::set<int> with_lists;
    for (Json& document : *documents) {
        lower_keys(document); // versions differ in their capitals
        const Json& entries = document.find("gpu_data") != nullptr ? document["gpu_data"] : document;
        if (!entries.is(Json::Kind::array)) {
            understood |= add_amd_entry(report, entries, with_lists);
            continue;
        }
        for (const Json& entry : entries.items) {
            if (add_amd_entry(report, entry, with_lists)) {
                understood = true;
            } else if (entry.find("gpu") != nullptr && numbered_gpu(report, entry["gpu"].text) == nullptr) {
                return unknown_shape(text);
            }
        }
    }
    if (!understood) return unknown_shape(text);
    note_amd_lists(report, with_lists);
    return {};
}

} // namespace gpuward::sources::smi

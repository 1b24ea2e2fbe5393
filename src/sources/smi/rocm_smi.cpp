#include "sources/smi/rocm_smi.hpp"

#include <algorithm>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "sources/smi/output.hpp"

namespace gpuward::sources::smi {
namespace {

/// "1 (500Mhz)" or "1: (500Mhz)". A bare number is only the level.
template <auto member>
void take_clock_level(Gpu& gpu, std::string_view value) {
    if (const std::size_t bracket = value.find('('); bracket != std::string_view::npos) {
        take_measure<member>(gpu, value.substr(bracket));
    }
}

// In lower case, since versions differ in that.
constexpr ReadingKey rocm_smi_keys[] = {
    {"pci bus", take_address},
    {"unique id", take_unique_id},
    {"guid", take_kfd_gpu_id},
    {"node id", take_index<&Gpu::kfd_node>},
    {"device name", take_name},
    {"card series", take_name},
    {"device id", take_hex<&Gpu::pci_device_id>},
    {"gpu id", take_hex<&Gpu::pci_device_id>},
    {"subsystem id", take_hex<&Gpu::pci_subsystem_id>},
    {"gfx version", take_architecture},
    {"serial number", take_serial},
    {"vbios version", take_text<&Gpu::vbios_version>},
    {"compute partition", take_text<&Gpu::compute_partition>},
    {"memory partition", take_text<&Gpu::memory_partition>},
    {"performance level", take_text<&Gpu::performance_level>},
    {"(topology) numa node", take_index<&Gpu::numa_node>},
    {"gpu use (%)", take_percent<&Gpu::busy_percent>},
    {"dcu use (%)", take_percent<&Gpu::busy_percent>},
    {"hcu use (%)", take_percent<&Gpu::busy_percent>},
    {"gpu memory use (%)", take_percent<&Gpu::memory_busy_percent>},
    {"gpu memory read/write activity (%)", take_percent<&Gpu::memory_busy_percent>},
    {"gpu memory allocated (vram%)", take_percent<&Gpu::memory_used_percent_reported>},
    {"temperature (sensor edge) (c)", take_celsius<&Gpu::temperature_edge_c>},
    {"temperature (sensor junction) (c)", take_celsius<&Gpu::temperature_junction_c>},
    {"temperature (sensor memory) (c)", take_celsius<&Gpu::temperature_memory_c>},
    {"temperature (sensor mem) (c)", take_celsius<&Gpu::temperature_memory_c>},
    {"average graphics package power (w)", take_measure<&Gpu::power_w>},
    {"current socket graphics package power (w)", take_measure<&Gpu::power_w>},
    {"max graphics package power (w)", take_limit<&Gpu::power_cap_w>},
    {"sclk clock speed", take_measure<&Gpu::core_clock_mhz>},
    {"mclk clock speed", take_measure<&Gpu::memory_clock_mhz>},
    {"sclk clock level", take_clock_level<&Gpu::core_clock_mhz>},
    {"mclk clock level", take_clock_level<&Gpu::memory_clock_mhz>},
    {"fan speed (%)", take_percent<&Gpu::fan_percent>},
    {"fan rpm", take_measure<&Gpu::fan_rpm>},
    {"voltage (mv)", take_millivolts},
    {"pcie replay count", take_count<&Gpu::pcie_replays>},
};

/// These keys end in their unit: "(B)" on AMD and "(MiB)" on Hygon.
constexpr std::pair<std::string_view, GpuNumbers::Count GpuNumbers::*> rocm_memory_keys[] = {
    {"vram total memory (", &Gpu::memory_total_bytes},
    {"vram total used memory (", &Gpu::memory_used_bytes},
    {"vis_vram total memory (", &Gpu::visible_memory_total_bytes},
    {"vis_vram total used memory (", &Gpu::visible_memory_used_bytes},
    {"gtt total memory (", &Gpu::gtt_total_bytes},
    {"gtt total used memory (", &Gpu::gtt_used_bytes},
};

/// False for a key that we do not know.
bool take_keyed(VendorReport& report, Gpu& gpu, std::string_view spelling, std::string_view value) {
    // "Card Model" is the device's ID, but in versions that write "Card model" it is the subsystem's.
    if (trim(spelling) == "Card Model") take_hex<&Gpu::pci_device_id>(gpu, value);
    const std::string key = to_lower(trim(take_until(spelling, ':')));
    if (key.starts_with("dcu ") || key.starts_with("hcu ") || key.ends_with("(mib)")) report.is_hygon = true;
    if (key == "card vendor" && (contains(value, "Haiguang") || contains(to_lower(value), "hygon")))
        report.is_hygon = true;
    for (const auto& [start, member] : rocm_memory_keys) {
        if (!key.starts_with(start)) continue;
        std::string_view unit = std::string_view(key).substr(start.size());
        offer(gpu.*member, bytes_in(value, take_until(unit, ')')));
        return true;
    }
    const ReadingKey* known = std::ranges::find(rocm_smi_keys, key, &ReadingKey::name);
    if (known != std::end(rocm_smi_keys)) known->take(gpu, value);
    return known != std::end(rocm_smi_keys);
}

Failure bad_gpu_number(std::string_view label) {
    return fail("it names a GPU {}, and the limit is {} GPUs", excerpt(label), gpu_limit);
}

Result<bool> read_rocm_json(const Json& document, VendorReport& report) {
    bool understood = false;
    for (const Json& card : document.items) {
        if (!card.key.starts_with("card")) continue;
        Gpu* gpu = numbered_gpu(report, std::string_view(card.key).substr(4));
        if (gpu == nullptr) return bad_gpu_number(card.key);
        for (const Json& member : card.items) understood |= take_keyed(report, *gpu, member.key, member.text);
    }
    for (const Json& member : document["system"].items) {
        if (equal_ignoring_case(member.key, "driver version"))
            report.driver_version = text_in(member.text).value_or("");
        if (!member.key.starts_with("PID")) continue;
        add_summed_process(report, std::string_view(member.key).substr(3), member.text);
        understood = true;
    }
    return understood;
}

/// "GPU[0]  : GPU use (%): 3".
Result<bool> read_keyed_lines(OutputLines lines, VendorReport& report) {
    bool understood = false;
    for (const std::string_view line : lines) {
        std::string_view rest = trim(line);
        const std::string_view label = take_until(rest, '[');
        if (label != "GPU" && label != "DCU" && label != "HCU") continue;
        const std::string_view number = take_until(rest, ']');
        if (!trim(take_until(rest, ':')).empty() || !parse_unsigned(number)) continue;
        Gpu* gpu = numbered_gpu(report, number);
        if (gpu == nullptr) return bad_gpu_number(line);
        report.is_hygon |= label != "GPU";
        const std::string_view key = take_until(rest, ':');
        understood |= take_keyed(report, *gpu, key, rest);
    }
    return understood;
}

} // namespace

Result<> parse_rocm_smi(std::string_view output, VendorReport& report) {
    const std::string text = strip_terminal_codes(output);
    const auto documents = json_documents(text);
    if (!documents) return pass_on(documents);
    const std::vector<std::string_view> lines = split_lines(text);

    std::vector<Result<bool>> forms;
    for (const Json& document : *documents) forms.push_back(read_rocm_json(document, report));
    forms.push_back(read_keyed_lines(lines, report));
    forms.push_back(read_concise_table(lines, report));
    forms.emplace_back(read_process_listings(lines, report));
    forms.emplace_back(contains(text, "No JSON data to report")); // none of the readings asked for is supported
    for (const Result<bool>& form : forms) {
        if (!form) return pass_on(form);
    }
    if (std::ranges::none_of(forms, [](const Result<bool>& form) { return *form; })) return unknown_shape(text);
    return {};
}

} // namespace gpuward::sources::smi

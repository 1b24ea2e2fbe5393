#include "sources/smi/values.hpp"

#include <climits>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "sources/smi/output.hpp"

namespace gpuward::sources::smi {
namespace {

constexpr std::size_t longest_text = 200;
constexpr std::uint64_t wrapped_counter = std::uint64_t{1} << 56;

std::optional<Missing> absence_in(std::string_view value) {
    std::string word = to_lower(trim(value).substr(0, longest_text));
    const bool is_nvml_error = word.starts_with('[') && word.find(']') == word.size() - 1;
    if (is_nvml_error) word = word.substr(1, word.size() - 2);
    if (word.empty() || word == "unknown" || word == "unsupported" || word.starts_with("n/a") ||
        contains(word, "not supported") || word.ends_with("deprecated") || word == "function not found") {
        return Missing::unsupported;
    }
    if (word == "insufficient permissions" || word.starts_with("gpu access blocked")) return Missing::denied;
    if (word.starts_with("gpu is lost")) return Missing::gone;
    if (word.starts_with("gpu requires reset")) return Missing::resetting;
    if (is_nvml_error || word == "err!" || word.starts_with("amdsmi_status_")) return Missing::invalid;
    return std::nullopt;
}

/// Splits "41.0c" into its digits, which it returns, and the rest.
std::string_view take_digits(std::string_view& value) {
    value = trim(value);
    if (value.starts_with('(')) value.remove_prefix(1);
    const std::string_view digits = value.substr(0, value.find_first_not_of("-0123456789."));
    value = trim(value.substr(digits.size()));
    return digits;
}

/// "GPU-" and 16 digits, from a unique ID in hex.
Reading<std::string> uuid_in(std::string_view value) {
    if (const auto reason = absence_in(value)) return *reason;
    const auto id = parse_unsigned(value, 16);
    if (!id) return Missing::invalid;
    if (*id == 0) return Missing::unsupported;
    return fmt::format("GPU-{:016x}", *id);
}

} // namespace

Reading<std::string> text_in(std::string_view value) {
    if (const auto reason = absence_in(value)) return *reason;
    if (trim(value).size() > longest_text) return Missing::invalid;
    return printable(trim(value));
}

Reading<double> number_in(std::string_view value, double least, double most) {
    if (const auto reason = absence_in(value)) return *reason;
    const auto number = parse_decimal(take_digits(value));
    const bool is_whole_value = value.find_first_of("0123456789") == std::string_view::npos;
    if (!number || !is_whole_value || *number < least || *number > most) return Missing::invalid;
    return *number;
}

Reading<std::uint64_t> count_in(std::string_view value) {
    if (const auto reason = absence_in(value)) return *reason;
    const auto count = parse_unsigned(value);
    if (!count || *count >= wrapped_counter) return Missing::invalid;
    return *count;
}

Reading<bool> switch_in(std::string_view value) {
    const auto word = text_in(to_lower(value));
    if (!word) return word.reason();
    const bool on = *word == "enabled" || *word == "yes";
    return on || *word == "disabled" || *word == "no" ? Reading(on) : Missing::invalid;
}

Reading<int> index_in(std::string_view value) {
    if (trim(value) == "-1") return Missing::unsupported;
    const auto count = count_in(value);
    if (count && *count > INT_MAX) return Missing::invalid;
    return count.map([](std::uint64_t number) { return static_cast<int>(number); });
}

Reading<std::uint64_t> bytes_in(std::string_view value, std::string_view unit) {
    if (const auto reason = absence_in(value)) return *reason;
    const std::string_view digits = take_digits(value);
    const auto bytes = parse_size(fmt::format("{}{}", digits, value.empty() ? unit : value));
    if (!bytes || *bytes >= wrapped_counter) return Missing::invalid;
    return *bytes;
}

Reading<std::uint32_t> hex_in(std::string_view value) {
    if (const auto reason = absence_in(value)) return *reason;
    value = trim(value);
    const bool negative = value.starts_with('-'); // rocm-smi prints some 16-bit IDs as signed
    const auto number = parse_unsigned(value.substr(negative ? 1 : 0), 16);
    if (!number || *number > 0xffff) return Missing::invalid;
    return static_cast<std::uint32_t>(negative ? -*number & 0xffff : *number);
}

void take_name(Gpu& gpu, std::string_view value) {
    if (!trim(value).starts_with("0x")) offer(gpu.name, text_in(value));
}

void take_serial(Gpu& gpu, std::string_view value) {
    if (trim(value) != "0") offer(gpu.serial, text_in(value));
}

void take_address(Gpu& gpu, std::string_view value) {
    if (!gpu.pci) gpu.pci = PciAddress::parse(take_word(value));
}

void take_unique_id(Gpu& gpu, std::string_view value) {
    offer(gpu.uuid, uuid_in(value));
}

void take_architecture(Gpu& gpu, std::string_view value) {
    value = trim(value);
    if (!value.starts_with("gfx")) return;
    // Some versions print the step as two decimal digits: gfx11001 for gfx1101, gfx9010 for gfx90a.
    const bool has_long_step = value.size() == (value.starts_with("gfx9") ? 7 : 8);
    const auto step = has_long_step ? parse_unsigned(value.substr(value.size() - 2)) : std::nullopt;
    offer(gpu.architecture,
          step ? text_in(fmt::format("{}{:x}", value.substr(0, value.size() - 2), *step)) : text_in(value));
}

void take_kfd_gpu_id(Gpu& gpu, std::string_view value) {
    offer(gpu.kfd_gpu_id, index_in(value).map([](int id) { return static_cast<std::uint32_t>(id); }));
}

void take_millivolts(Gpu& gpu, std::string_view value) {
    offer(gpu.voltage_v, number_in(value, 0, 65534).map([](double millivolts) { return millivolts / 1000; }));
}

void take_partition(Gpu& gpu, std::string_view value) {
    if (const auto number = index_in(value); number && *number < static_cast<int>(gpu_limit)) gpu.partition = *number;
}

Gpu* numbered_gpu(VendorReport& report, std::string_view number) {
    const auto index = index_in(number);
    if (!index || *index >= static_cast<int>(gpu_limit)) return nullptr;
    Gpu& gpu = report.gpus[*index];
    gpu.vendor_index = index;
    return &gpu;
}

ListedProcess* numbered_process(VendorReport& report, std::string_view pid) {
    const auto number = index_in(pid);
    return number && *number > 0 && report.processes.size() <= process_limit ? &report.processes[*number] : nullptr;
}

void note_unreadable_process(VendorReport& report, std::string_view entry) {
    if (!report.process_gap.empty()) return;
    report.process_gap = fmt::format("its list of processes has {}, which gpuward cannot read", excerpt(entry));
}

} // namespace gpuward::sources::smi

#include "kernel/fault_patterns.hpp"

#include <fmt/format.h>

#include <array>

#include "base/text.hpp"

namespace gpuward::kernel {
namespace {

constexpr int error_level = 3;
constexpr std::size_t longest_quote = 160;

// The PCI core writes these under the name of the device's driver.
constexpr std::array pci_core_patterns{
    FaultPattern{"pcie bus error: severity=correct",
                 {"pci-corrected", "corrected PCIe error", Severity::note, Remedy::none}},
    FaultPattern{"pcie bus error: severity=*(non-fatal)", {"pci-non-fatal", "non-fatal PCIe error"}},
    FaultPattern{"pcie bus error: severity=*(fatal)",
                 {"pci-error", "fatal PCIe error", Severity::fatal, Remedy::reboot}},
    FaultPattern{"unable to change power state from*device inaccessible", off_bus},
};
constexpr std::string_view pci_core_details =
    "error status/mask=|tlp header:|aer_status:|aer_layer=|error of this agent|] rxerr|] badtlp|] baddllp|] rollover|"
    "] timeout|] nonfatalerr|] corrinterr|bar *: no space|bar *: failed to assign|: can't assign|invalid pci rom";

constexpr std::string_view failure_words =
    "fail|error|fatal|timeout|timed out|unable to|cannot|can't|could not|"
    "couldn't|not respond|hung|corrupt|unrecoverable|uncorrect|halted|stuck";

} // namespace

bool has_fragment(std::string_view text, std::string_view fragments, std::size_t skipped) {
    while (!fragments.empty()) {
        std::string_view fragment = take_until(fragments, '|');
        std::size_t end = 0;
        while (!fragment.empty() && end != std::string_view::npos) {
            const std::string_view piece = take_until(fragment, '*');
            end = text.find(piece, end);
            if (end != std::string_view::npos) end += piece.size();
        }
        if (end != std::string_view::npos && end > skipped) return true;
    }
    return false;
}

bool match_fault(std::string_view text, std::span<const FaultPattern> patterns, DriverMessage& message) {
    // A line with no address could start with a process's name, which has room for a short fragment.
    const std::size_t skipped = message.pci ? 0 : longest_process_name;
    for (const std::span<const FaultPattern> table : {patterns, std::span<const FaultPattern>(pci_core_patterns)}) {
        for (const FaultPattern& pattern : table) {
            if (!has_fragment(text, pattern.fragments, skipped)) continue;
            message.fault = pattern.kind;
            message.echo = pattern.echo;
            return true;
        }
    }
    return false;
}

void note_unclassified(std::string_view text, std::optional<int> level, std::string_view harmless,
                       DriverMessage& message) {
    const std::string words = to_lower(text);
    const bool is_error = level ? *level <= error_level : has_fragment(words, failure_words);
    const bool is_harmless = has_fragment(words, harmless) && !contains(text, "FATAL");
    if (!is_error || is_harmless || has_fragment(words, pci_core_details)) return;
    message.fault = FaultKind{"unclassified", "unclassified driver error", Severity::unclassified};
    text = trim(take_line(text));
    if (text.starts_with("amdgpu: ")) take_word(text);
    message.quote = trim(text).substr(0, longest_quote);
}

std::optional<PciAddress> take_device_prefix(std::string_view& text, std::string_view driver) {
    constexpr std::size_t shortest_address = sizeof "0000:03:00.0";
    std::string_view rest = text;
    if (take_word(rest) != driver) return std::nullopt;
    const std::string_view address = take_word(rest);
    if (address.size() < shortest_address || !address.ends_with(':')) return std::nullopt;
    const auto pci = PciAddress::parse(address.substr(0, address.size() - 1));
    if (pci) text = rest;
    return pci;
}

std::string rule_of(const FaultKind& kind, int xid) {
    return xid != 0 ? fmt::format("{}-{}", kind.name, xid) : std::string(kind.name);
}

std::string with_xid(const FaultKind& kind, int xid, const std::string& text) {
    return xid != 0 ? fmt::format("{} {} ({})", kind.name == "sxid" ? "SXid" : "Xid", xid, text) : text;
}

std::optional<DriverMessage> parse_driver_message(const LogRecord& record) {
    // Where another message breaks an OOM report, a cpuset's name begins a record. NVIDIA's own are all marked as
    // fragments too, so only the text after the name tells it.
    if (!record.from_kernel || contains(record.text, ",mems_allowed=")) return std::nullopt;
    auto message = parse_amdgpu_message(record);
    return message ? message : parse_nvidia_message(record);
}

} // namespace gpuward::kernel

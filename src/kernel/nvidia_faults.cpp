#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "kernel/fault_patterns.hpp"
#include "kernel/proc_stat.hpp"

// The messages of NVIDIA's drivers. The codes are those of its Xid catalogue,
// https://docs.nvidia.com/deploy/xid-errors/.
namespace gpuward::kernel {
namespace {

struct XidRow {
    int first;
    int last;
    std::string_view meaning;
    Severity severity = Severity::warning;
    Remedy remedy = Remedy::watch;
};

constexpr XidRow application_xids(int first, int last, std::string_view meaning) {
    return {first, last, meaning, Severity::application, Remedy::none};
}

constexpr XidRow noted_xids(int first, int last, std::string_view meaning) {
    return {first, last, meaning, Severity::note, Remedy::none};
}

constexpr XidRow fatal_xid(int xid, std::string_view meaning, Remedy remedy = Remedy::reset) {
    return {xid, xid, meaning, Severity::fatal, remedy};
}

constexpr int cleanup_xid = 45;
constexpr int context_switch_xid = 109;
constexpr int gsp_timeout_xid = 119;
constexpr int first_nvlink_xid = 144;
constexpr int last_nvlink_xid = 150;
constexpr int recovery_xid = 154;
constexpr std::uint64_t largest_code = 99'999;

constexpr std::array xid_rows{
    application_xids(8, 8, "work ran too long"),
    application_xids(11, 11, "bad command stream"),
    application_xids(13, 13, "graphics engine exception"),
    application_xids(25, 25, "bad command stream"),
    application_xids(31, 31, "page fault"),
    application_xids(32, 32, "bad command stream"),
    application_xids(39, 41, "copy engine exception"),
    application_xids(43, 43, "work was stopped"),
    application_xids(cleanup_xid, cleanup_xid, "work was cleaned up"),
    application_xids(60, 60, "video engine exception"),
    application_xids(68, 68, "video decoder exception"),
    application_xids(69, 69, "bad graphics command"),
    application_xids(70, 72, "copy engine exception"),
    application_xids(75, 77, "copy engine exception"),
    application_xids(80, 80, "bad command stream"),
    application_xids(82, 84, "video engine exception"),
    application_xids(85, 85, "copy engine exception"),
    application_xids(86, 86, "video engine exception"),
    application_xids(88, 89, "video engine exception"),
    application_xids(96, 105, "video engine exception"),
    application_xids(126, 135, "copy engine exception"),
    application_xids(137, 137, "bad access to a peer's memory"),
    application_xids(139, 139, "video engine exception"),
    noted_xids(37, 38, "a firmware error that needs no action"),
    noted_xids(44, 44, "a fault during a context switch"),
    noted_xids(66, 67, "a bad access by the driver"),
    noted_xids(93, 93, "the InfoROM is written too often"),
    noted_xids(106, 107, "a test message"),
    noted_xids(121, 121, "a corrected error on the link to the CPU"),
    noted_xids(141, 141, "an error in CUDA's fast path"),
    noted_xids(152, 153, "an error of the deep learning accelerator"),
    noted_xids(157, 157, "no spare for a hardware unit"),
    noted_xids(160, 160, "a memory channel was marked for retirement"),
    noted_xids(161, 161, "no spare for a memory channel"),
    noted_xids(162, 163, "power smoothing went on or off"),
    XidRow{63, 63, "a page or row was marked for retirement"},
    XidRow{92, 92, "many corrected ECC errors"},
    XidRow{94, 94, "a contained ECC error"},
    // The catalogue asks for a reset, but one program's work can cause it. Xid 154 follows where a reset is needed.
    XidRow{context_switch_xid, context_switch_xid, "context switch timeout"},
    XidRow{first_nvlink_xid, last_nvlink_xid, "non-fatal NVLink error"},
    XidRow{164, 165, "the power smoothing circuit is wearing out"},
    XidRow{175, 175, "an error in the memory system"},
    XidRow{176, 176, "corrected PCIe errors"},
    fatal_xid(46, "the GPU stopped processing"),
    fatal_xid(48, "double-bit ECC error"),
    fatal_xid(54, "a power cable is not connected", Remedy::reboot),
    fatal_xid(62, "a microcontroller halted"),
    fatal_xid(64, "a page or row could not be retired", Remedy::replace),
    fatal_xid(74, "NVLink error"),
    fatal_xid(79, off_bus.meaning, Remedy::reboot),
    fatal_xid(95, "an uncontained ECC error"),
    fatal_xid(110, "security fault", Remedy::reboot),
    fatal_xid(gsp_timeout_xid, "the GSP firmware did not answer"),
    fatal_xid(120, "GSP firmware error"),
    fatal_xid(136, "link training failed"),
    fatal_xid(140, "an unrecovered ECC error"),
    fatal_xid(143, "failed to start"),
    fatal_xid(155, "NVLink error"),
    fatal_xid(156, "a hardware unit was retired"),
    fatal_xid(158, "fatal timeout"),
    fatal_xid(167, "fatal PCIe timeout", Remedy::reboot),
    fatal_xid(169, "a microcontroller halted"),
    fatal_xid(171, "uncorrectable DRAM error"),
    fatal_xid(172, "uncorrectable SRAM error"),
    fatal_xid(173, "the link to the CPU failed", Remedy::reboot),
};

constexpr FaultKind nvidia_start_failed{"start-failed", "failed to start", Severity::fatal, Remedy::reboot};

// Each fragment is longer than a process's name, which a few of these messages hold.
constexpr std::array nvidia_patterns{
    FaultPattern{"fallen off the bus|nv_err_gpu_is_lost", off_bus, true},
    FaultPattern{"rminitadapter failed|necessary power cables|wpr2 already up, cannot proceed", nvidia_start_failed},
    FaultPattern{"rm_init_adapter failed", nvidia_start_failed, true},
    FaultPattern{"requiring os reboot|sec_fault lockdown detected",
                 {"driver-halted", "the driver has stopped", Severity::fatal, Remedy::reboot}},
    FaultPattern{"marked degraded. error originated|triggering degraded mode",
                 {"nvlink-degraded", "its NVLinks were shut down", Severity::fatal, Remedy::reset}},
    FaultPattern{"update rx detect link mask|links failed to train|link training between * failed|"
                 "failed to train cpu/sysmem links",
                 {"nvlink-training", "an NVLink did not come up"}},
    FaultPattern{"postrxdetlinkmask failed", {"nvlink-training", "an NVLink did not come up"}, true},
};

// Errors that say nothing of a GPU's fitness for a job.
constexpr std::string_view nvidia_harmless =
    // The open modules log each internal call that returns an error, on healthy nodes too.
    "assertion failed|check failed|nvassert|nvcheck|gsprmalloc failed|gsprmcontrol failed|gsprmfree failed|"
    // What the platform lacks, and displays.
    "chipset|acpi|sbios|dsm|gsp_log|not supported|unsupported|display|kdisp|edid|i2c|"
    // Requests of a program that the driver refused.
    "no_memory|out of memory|alloc|invalid|not found|permission|failed to map|failed to copy|"
    "user pages|non-zero usage count";

FaultKind listed_kind(int xid) {
    const auto* const row =
        std::ranges::find_if(xid_rows, [&](const XidRow& each) { return each.first <= xid && xid <= each.last; });
    if (row == xid_rows.end()) return {"xid", "see NVIDIA's Xid catalogue"};
    const bool names_culprit = row->severity == Severity::application || xid == context_switch_xid;
    return {"xid", row->meaning, row->severity, row->remedy, Part::none, names_culprit};
}

/// The driver's words follow the process's name, so the last of the two counts.
bool says_fatal(std::string_view text) {
    const std::size_t fatal_at = text.rfind(" Fatal ");
    const std::size_t nonfatal_at = text.rfind(" Nonfatal ");
    return fatal_at != std::string_view::npos && (nonfatal_at == std::string_view::npos || nonfatal_at < fatal_at);
}

/// "GPU recovery action changed from 0x0 (None) to 0x2 (OS Reboot)".
FaultKind recovery_kind(std::string_view text) {
    const std::size_t last_bracket = contains(text, "recovery action") ? text.rfind('(') : std::string_view::npos;
    const std::string action = to_lower(text.substr(std::min(last_bracket, text.size())));
    if (contains(action, "reboot")) return {"xid", "the driver asks for a reboot", Severity::fatal, Remedy::reboot};
    if (contains(action, "reset"))
        return {"xid", "the driver asks for a reset", Severity::fatal, Remedy::reset, Part::hang};
    if (contains(action, "none")) return {"xid", "no recovery is needed", Severity::note, Remedy::none, Part::cure};
    return {"xid", "the driver asks for a recovery action"};
}

/// "Ch 00000001 caused by previous Xid 149". The cause's own line may have left the log.
void note_cause(std::string_view text, DriverMessage& message) {
    constexpr std::string_view label = "caused by previous Xid ";
    const std::size_t at = text.rfind(label);
    const auto cause = at != std::string_view::npos ? parse_unsigned(text.substr(at + label.size())) : std::nullopt;
    if (!cause || *cause > largest_code) return;
    FaultKind kind = listed_kind(static_cast<int>(*cause));
    if (kind.severity == Severity::application) return;
    kind.meaning = "work was ended";
    kind.severity = std::max(kind.severity, Severity::warning);
    kind.names_culprit = false;
    message.fault = kind;
    message.cause_xid = static_cast<int>(*cause);
}

/// "pid=2024380, name=python3, ..."; either can be unknown.
std::optional<Culprit> xid_culprit(std::string_view text) {
    text = trim(text);
    if (!text.starts_with("pid=")) return std::nullopt;
    const auto pid = parse_pid(take_until(text, ',').substr(4));
    if (!pid) return std::nullopt;
    return Culprit{std::string(text.starts_with(" name=") ? take_until(text, ',').substr(6) : ""), *pid};
}

/// "PCI:0000:9b:00" or "0000:9b:00.0", and whatever follows.
std::optional<PciAddress> leading_address(std::string_view text) {
    if (text.starts_with("PCI:")) text.remove_prefix(4);
    text = text.substr(0, text.find_first_not_of("0123456789abcdefABCDEF:."));
    while (text.ends_with(':') || text.ends_with('.')) text.remove_suffix(1);
    return PciAddress::parse(std::string(text) + (contains(text, ".") ? "" : ".0"));
}

/// Removes "PCI:0000:9b:00): 119,". On MIG the instance follows the address.
std::optional<DriverMessage> take_code(std::string_view& text) {
    const auto pci = leading_address(take_until(text, ')'));
    const bool has_colon = take_until(text, ':').empty();
    const auto code = parse_unsigned(take_until(text, ','));
    if (!pci || !has_colon || !code || *code == 0 || *code > largest_code) return std::nullopt;
    return DriverMessage{.from_nvidia = true, .pci = pci, .xid = static_cast<int>(*code)};
}

std::optional<DriverMessage> parse_xid(std::string_view text) {
    auto message = take_code(text);
    if (!message) return std::nullopt;
    const int xid = message->xid;
    message->fault = xid == recovery_xid ? recovery_kind(text) : listed_kind(xid);
    if (xid >= first_nvlink_xid && xid <= last_nvlink_xid && says_fatal(text))
        message->fault = FaultKind{"xid", "fatal NVLink error", Severity::fatal, Remedy::reset};
    if (xid == cleanup_xid) note_cause(text, *message);
    message->culprit = xid_culprit(text);
    return message;
}

/// An NVSwitch says itself how bad its error is, and then repeats the code on lines of details.
std::optional<DriverMessage> parse_sxid(std::string_view text) {
    auto message = take_code(text);
    if (!message) return std::nullopt;
    const std::string words = to_lower(trim(text));
    if (words.starts_with("data {")) return message;
    message->echo = words.starts_with("severity ");
    if (words.starts_with("fatal") || has_fragment(words, "severity 1 |shutting down|soe halted")) {
        message->fault = FaultKind{"sxid", "fatal error", Severity::fatal, Remedy::reboot};
    } else if (words.starts_with("correctable") || has_fragment(words, "disengaged|deactivated")) {
        message->fault = FaultKind{"sxid", "no action is needed", Severity::note, Remedy::none};
    } else {
        message->fault = FaultKind{"sxid", "non-fatal error"};
    }
    return message;
}

/// "GPU 0000:01:00.0" or "GPU at PCI:0000:9b:00".
std::optional<PciAddress> named_gpu(std::string_view text) {
    const std::size_t at = text.find("GPU ");
    if (at == std::string_view::npos) return std::nullopt;
    text.remove_prefix(at + 4);
    return leading_address(text.substr(text.starts_with("at ") ? 3 : 0));
}

} // namespace

std::optional<DriverMessage> parse_nvidia_message(const LogRecord& record) {
    constexpr std::string_view xid_prefix = "NVRM: Xid (";
    constexpr std::string_view sxid_prefix = " SXid (";
    std::string_view text = record.text;
    std::string_view rest = text;
    const std::string_view module = take_word(rest);
    const bool is_core = module == "NVRM:" || module == "NVRM"; // older open modules leave the colon out
    const bool is_switch = module.starts_with("nvidia-nvswitch");
    // This one quotes a version that the calling program chose, and has room for a whole fault's words.
    if (is_core && (trim(rest).starts_with("API mismatch") || trim(rest).starts_with("has the version ")))
        return DriverMessage{.from_nvidia = true};
    if (auto xid = text.starts_with(xid_prefix) ? parse_xid(text.substr(xid_prefix.size())) : std::nullopt) return xid;
    if (is_switch && rest.starts_with(sxid_prefix)) return parse_sxid(rest.substr(sxid_prefix.size()));

    DriverMessage message{.from_nvidia = true, .pci = take_device_prefix(text, "nvidia")};
    if (!message.pci) {
        const bool is_ours = is_core || is_switch || module == "nvidia-nvlink:" || module == "nvidia-uvm:";
        if (!is_ours || is_about_a_program(text)) return std::nullopt;
        message.pci = named_gpu(text);
    }
    const std::string words = to_lower(text);
    if (contains(words, "rate limiting gsp rpc error")) {
        // From here on the driver leaves most of these Xids out.
        message.xid = gsp_timeout_xid;
        message.fault = listed_kind(gsp_timeout_xid);
        message.echo = true;
    } else if (!match_fault(words, nvidia_patterns, message)) {
        // The core module gives its errors the default level, as it does everything else.
        const bool level_tells = !is_core || record.level < 4;
        note_unclassified(text, level_tells ? record.level : std::nullopt, nvidia_harmless, message);
    }
    return message;
}

} // namespace gpuward::kernel

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/pci_address.hpp"
#include "kernel/kernel_log.hpp"

// What amdgpu and NVIDIA's drivers write to the kernel's log when something goes wrong.
namespace gpuward::kernel {

/// In rising order of concern.
enum class Severity : std::uint8_t { note, application, unclassified, warning, fatal_if_repeated, fatal };
enum class Remedy : std::uint8_t { none, watch, cooling, reset, reboot, replace };

/// Which step of a hang, or of the recovery from one, a message reports.
enum class Part : std::uint8_t {
    none,
    hang,       // a reset can cure it
    ring_reset, // the reset of one ring began
    gpu_reset,  // the reset of the whole GPU began
    resume,     // the chip was reset, and the driver starts it again
    resumed,    // the chip works again, so the reset has worked unless a failure follows
    failure,
    cure,
};

struct FaultKind {
    std::string_view name; // "ring-timeout"; "xid" for every Xid, and "sxid" for an NVSwitch's
    std::string_view meaning;
    Severity severity = Severity::warning;
    Remedy remedy = Remedy::watch;
    Part part = Part::none;
    bool names_culprit = false; // elsewhere a process in the message is only a victim
};

/// "xid-79" or "ring-timeout", as findings and events give it. `xid` is 0 where there is none.
std::string rule_of(const FaultKind& kind, int xid);
/// "Xid 79 (TEXT)", or the text alone.
std::string with_xid(const FaultKind& kind, int xid, const std::string& text);

struct Culprit {
    std::string name; // any bytes
    int pid = 0;

    bool operator==(const Culprit&) const = default;
};

/// One message of a GPU driver. Some have only a culprit, who belongs to the fault before.
struct DriverMessage {
    bool from_nvidia = false;
    std::optional<PciAddress> pci{};
    std::optional<FaultKind> fault{};
    int xid = 0;
    int cause_xid = 0; // the earlier Xid that this one follows from
    std::optional<Culprit> culprit{};
    std::string scope{};         // what hung or was reset, such as a ring; empty for the whole GPU
    bool echo = false;           // the driver has usually just said the same in other words
    bool resets_quietly = false; // this version of the driver does not say when a ring's reset works
    std::string quote{};         // the words of an error that is not classified
};

/// Nothing where the record is not a GPU driver's. Names that users choose are never taken for the driver's words.
std::optional<DriverMessage> parse_driver_message(const LogRecord& record);

} // namespace gpuward::kernel

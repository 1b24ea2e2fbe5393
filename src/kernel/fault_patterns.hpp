#pragma once

#include <span>

#include "kernel/gpu_faults.hpp"

// What the parsers of the drivers' messages share. The wording drifts between versions, so fragments are matched.
namespace gpuward::kernel {

struct FaultPattern {
    std::string_view fragments; // any of these, in lower case, separated by '|'; '*' skips text
    FaultKind kind;
    bool echo = false;
};

inline constexpr FaultKind off_bus{"off-bus", "fell off the bus", Severity::fatal, Remedy::reboot};

/// Whether lower-case `text` has one of the fragments, ending after its first `skipped` bytes.
bool has_fragment(std::string_view text, std::string_view fragments, std::size_t skipped = 0);

/// Gives `message` the kind of the first pattern that `text` has.
bool match_fault(std::string_view text, std::span<const FaultPattern> patterns, DriverMessage& message);

/// For a message that no pattern has: it is an error unless it has a `harmless` fragment. Without a level, its words
/// decide.
void note_unclassified(std::string_view text, std::optional<int> level, std::string_view harmless,
                       DriverMessage& message);

/// Removes "DRIVER 0000:03:00.0: ", which is too long to be a process's name.
std::optional<PciAddress> take_device_prefix(std::string_view& text, std::string_view driver);

std::optional<DriverMessage> parse_amdgpu_message(const LogRecord& record);
std::optional<DriverMessage> parse_nvidia_message(const LogRecord& record);

} // namespace gpuward::kernel

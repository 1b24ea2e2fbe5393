#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/reading.hpp"
#include "kernel/gpu_faults.hpp"

namespace gpuward {

/// A GPU's fault in the kernel's log, with what the lines around it add.
struct KernelEvent : kernel::DriverMessage {
    std::string line;
    std::string origin;
    std::size_t number = 0; // among the drivers' messages, so that no other text can stand between two events
    std::optional<std::uint64_t> sequence;
    std::optional<double> uptime_s;
    bool cured = false;     // by a reset later in the log
    bool confirmed = false; // the driver said so in words, and no later failure takes it back

    kernel::Severity severity() const {
        return cured ? std::min(fault->severity, kernel::Severity::warning) : fault->severity;
    }
};

struct KernelLog {
    /// For a log that could not be read.
    static KernelLog none(Missing reason, std::string why) { return {.missing = reason, .problem = std::move(why)}; }

    std::optional<Missing> missing{}; // why the log could not be read
    std::string problem{};            // the same, for people
    std::vector<KernelEvent> events{};
    std::optional<std::uint64_t> last_sequence{};
    bool saved = false; // from a file, and so perhaps of another boot or node
};

} // namespace gpuward

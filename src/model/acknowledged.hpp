#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/gpu.hpp"

// What `check --ack` recorded, so that only what happens afterwards counts.
namespace gpuward {

/// The end of the acknowledged part of a log.
struct LogMark {
    std::optional<std::uint64_t> sequence; // in the node's own log, of one boot
    std::string saved_line;                // in a saved log: the last event's line,
    std::uint64_t saved_repeats = 0;       // and how often that line had occurred
};

struct AcknowledgedDevice {
    std::string uuid; // tells a replacement in the same slot from the device that was there
    std::string boot;
    std::uint64_t gpus = 0; // its partitions
    std::map<std::string, std::uint64_t, std::less<>> numbers;
    LogMark log;
};

struct Acknowledged {
    std::string time;
    std::string boot;
    bool whole_node = false;                                        // so `devices` is an inventory
    std::map<std::string, AcknowledgedDevice, std::less<>> devices; // by Gpu::device_id()
    std::vector<std::string> without_driver;                        // PCI addresses
    LogMark log;
};

using CountMember = GpuNumbers::Count GpuNumbers::*;

/// A reading that an acknowledgement records, and the rule that it then changes.
struct RecordedNumber {
    enum class Lifetime : std::uint8_t {
        boot,    // a counter that restarts when the driver loads
        lasting, // a counter kept on the board, of something that stays wrong
        state,   // no counter: how the board is wired
    };

    std::string_view name;
    CountMember member;
    Lifetime lifetime;
    std::string_view check, rule;
};

std::span<const RecordedNumber> recorded_numbers();

} // namespace gpuward

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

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

} // namespace gpuward

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "checks/kernel_events.hpp"
#include "model/gpu.hpp"

// What `check --ack` recorded, so that only what happens afterwards counts.
namespace gpuward::checks {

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

/// The number as acknowledged. Nothing for another device in the slot, or a counter that has restarted since.
std::optional<std::uint64_t> acknowledged_number(const Acknowledged& state, const Gpu& gpu, std::string_view boot,
                                                 CountMember member);

/// The events that came after the acknowledged part of the log.
std::vector<const KernelEvent*> unacknowledged_events(const Acknowledged& state, const KernelEvents& log,
                                                      std::string_view boot);

struct Evidence;
/// `evidence.acknowledged`, brought up to date for the GPUs judged. What could not be read keeps its earlier entry.
Acknowledged acknowledge_evidence(const Evidence& evidence, bool whole_node);

} // namespace gpuward::checks

#pragma once

#include <cstdint>

namespace gpuward {

/// Groups of files or calls. A caller names those it wants, and nothing else is read.
/// A GPU's identity (GpuIdentity, state, uuid) is always there.
enum class Needs : std::uint32_t {
    nothing = 0,
    name = 1U << 0,
    board = 1U << 1, // serial, part number, PCI ids, partition modes, performance level
    firmware = 1U << 2,
    device_memory = 1U << 3, // every total, and a whole device's use
    partition_use = 1U << 4, // costly: a partition's use is the sum over its processes
    memory = device_memory | partition_use,
    more_memory = 1U << 5, // GTT, CPU-visible and reserved memory
    busy = 1U << 6,        // and the recovery that the driver asks for
    engines = 1U << 7,     // memory controller and video load
    temperature = 1U << 8, // the headline sensor: junction, else edge
    all_temperatures = 1U << 9,
    temperature_limits = 1U << 10,
    power = 1U << 11, // draw and cap
    power_limits = 1U << 12,
    energy = 1U << 13,
    clocks = 1U << 14,
    clock_limits = 1U << 15,
    fan = 1U << 16, // and voltage
    throttle = 1U << 17,
    ecc = 1U << 18, // costly: queries the hardware
    retired_pages = 1U << 19,
    pcie = 1U << 20,
    link_status = 1U << 21,
    topology = 1U << 22,          // peers, the fabric, NUMA node, CPUs
    runtime_index = 1U << 23,     // hip_index and cuda_index
    process_memory = 1U << 24,    // compute processes' PIDs and memory per GPU
    process_queues = 1U << 25,    // and their queues
    process_identity = 1U << 26,  // name, user, age, CPU, job, pod, container
    process_commands = 1U << 27,  // command lines, which are never exported unless asked for
    graphics_clients = 1U << 28,  // costly: walks every process's descriptors
    process_occupancy = 1U << 29, // costly: reads registers
};

constexpr Needs operator|(Needs left, Needs right) {
    return static_cast<Needs>(static_cast<std::uint32_t>(left) | static_cast<std::uint32_t>(right));
}
constexpr Needs& operator|=(Needs& left, Needs right) {
    return left = left | right;
}
constexpr Needs without(Needs all, Needs some) {
    return static_cast<Needs>(static_cast<std::uint32_t>(all) & ~static_cast<std::uint32_t>(some));
}
constexpr bool wants_any(Needs all, Needs some) {
    return (static_cast<std::uint32_t>(all) & static_cast<std::uint32_t>(some)) != 0;
}

constexpr Needs all_gpu_needs = static_cast<Needs>(static_cast<std::uint32_t>(Needs::process_memory) - 1);
constexpr Needs compute_process_needs = Needs::process_memory | Needs::process_queues | Needs::process_identity;
constexpr Needs usual_process_needs = compute_process_needs | Needs::graphics_clients;
constexpr Needs all_process_needs = usual_process_needs | Needs::process_commands | Needs::process_occupancy;

} // namespace gpuward

#pragma once

#include <cstdint>

namespace gpuward {

/// Groups of files or calls. A caller names those it wants, and nothing else is read.
/// A GPU's identity (GpuIdentity, state, uuid) is always there.
/// Bits 0 to 31 are for each GPU's readings, 32 to 47 for processes, and the rest for the node as a whole.
enum class Needs : std::uint64_t {
    nothing = 0,
    name = 1ULL << 0,
    board = 1ULL << 1, // serial, part number, PCI ids, partition modes, performance level
    firmware = 1ULL << 2,
    device_memory = 1ULL << 3, // every total, and a whole device's use
    partition_use = 1ULL << 4, // costly: a partition's use is the sum over its processes
    memory = device_memory | partition_use,
    more_memory = 1ULL << 5, // GTT, CPU-visible and reserved memory
    busy = 1ULL << 6,        // and the recovery that the driver asks for
    engines = 1ULL << 7,     // memory controller and video load
    temperature = 1ULL << 8, // the headline sensor: junction, else edge
    all_temperatures = 1ULL << 9,
    temperature_limits = 1ULL << 10,
    power = 1ULL << 11, // draw and cap
    power_limits = 1ULL << 12,
    energy = 1ULL << 13,
    clocks = 1ULL << 14,
    clock_limits = 1ULL << 15,
    fan = 1ULL << 16, // and voltage
    throttle = 1ULL << 17,
    ecc = 1ULL << 18, // costly: queries the hardware
    retired_pages = 1ULL << 19,
    pcie = 1ULL << 20,
    link_status = 1ULL << 21,
    topology = 1ULL << 22,          // peers, the fabric, NUMA node, CPUs
    runtime_index = 1ULL << 23,     // hip_index and cuda_index
    traffic = 1ULL << 24,           // over XGMI, NVLink and PCIe
    timed_traffic = 1ULL << 25,     // costly: NVML watches PCIe for 20 ms in each direction
    process_memory = 1ULL << 32,    // compute processes' PIDs and memory per GPU
    process_queues = 1ULL << 33,    // and their queues
    process_identity = 1ULL << 34,  // name, user, age, CPU, job, pod, container
    process_commands = 1ULL << 35,  // command lines, which are never exported unless asked for
    graphics_clients = 1ULL << 36,  // costly: walks every process's descriptors
    process_occupancy = 1ULL << 37, // costly: reads registers, or asks NVML for each process's load
    process_heirs = 1ULL << 38,   // costly: children that keep a dead parent's memory, on GPUs that are asked for by id
    process_ranks = 1ULL << 39,   // from environments, of which nothing else is kept
    process_scripts = 1ULL << 40, // from Python's command lines, for views; as private as those are

    boot = 1ULL << 48,
    kernel_events = 1ULL << 49,
    kernel_log = boot | kernel_events, // the events' times and numbers count from the boot
    stored = 1ULL << 50,               // opens the history store
    past = boot | stored,              // acknowledgements and remembered faults, some of which end with the boot
    gres = 1ULL << 51,
    leases = 1ULL << 52,
    host_memory = 1ULL << 53,
    allocation_records = 1ULL << 54,
    allocations = leases | allocation_records, // a lease is one kind of allocation
    availability = 1ULL << 55,                 // reads only the model; the caller fills in what the checks say
    pci_routes = 1ULL << 56,                   // the GPUs' places in the PCI tree, and their NUMA nodes
    adapters = 1ULL << 57, // RDMA adapters and their ports' states; where there are any, the GPUs' pci_routes too
    adapter_errors = 1ULL << 58,
    adapter_traffic = 1ULL << 59,
    adapter_addresses = 1ULL << 60, // costly: each port's table of GIDs
    host_settings = 1ULL << 61,
    virtual_adapters = 1ULL << 62, // the ports of virtual functions too
    host_cpu = 1ULL << 63,
};

constexpr Needs operator|(Needs left, Needs right) {
    return static_cast<Needs>(static_cast<std::uint64_t>(left) | static_cast<std::uint64_t>(right));
}
constexpr Needs& operator|=(Needs& left, Needs right) {
    return left = left | right;
}
constexpr Needs operator&(Needs left, Needs right) {
    return static_cast<Needs>(static_cast<std::uint64_t>(left) & static_cast<std::uint64_t>(right));
}
constexpr Needs without(Needs all, Needs some) {
    return static_cast<Needs>(static_cast<std::uint64_t>(all) & ~static_cast<std::uint64_t>(some));
}
constexpr bool wants_any(Needs all, Needs some) {
    return (all & some) != Needs::nothing;
}

constexpr Needs all_gpu_needs = static_cast<Needs>(static_cast<std::uint64_t>(Needs::process_memory) - 1);
constexpr Needs usual_gpu_needs = without(all_gpu_needs, Needs::timed_traffic);
constexpr Needs all_adapter_needs = Needs::adapters | Needs::adapter_errors | Needs::adapter_traffic |
                                    Needs::adapter_addresses | Needs::virtual_adapters;
constexpr Needs compute_process_needs = Needs::process_memory | Needs::process_queues | Needs::process_identity;
constexpr Needs usual_process_needs = compute_process_needs | Needs::graphics_clients;
constexpr Needs availability_needs =
    Needs::availability | Needs::leases | Needs::name | Needs::busy | Needs::memory | usual_process_needs;
/// These are read from a process's own memory, which hangs while it is stuck in a driver.
constexpr Needs process_detail_needs = Needs::process_commands | Needs::process_ranks;
constexpr Needs all_process_needs = usual_process_needs | process_detail_needs | Needs::process_occupancy;

} // namespace gpuward

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sources/nvml/abi.hpp"

namespace gpuward::sources::nvml {

/// What can be asked, and in the remarks what comes back where that is more than one number in NVML's own unit.
// clang-format off
#define GPUWARD_NVML_TOPICS(X) \
    X(start) X(count) X(driver_version) X(open) \
    X(pci) /* the address as text; device and vendor ID, subsystem ID */ \
    X(uuid) X(minor) X(name) X(serial) X(part_number) X(vbios_version) X(inforom_version) X(gsp_version) \
    X(compute_capability) /* major, minor */ \
    X(compute_mode) X(persistence_mode) X(display_active) X(display_mode) X(performance_state) \
    X(virtualization) \
    X(mig_mode) /* current, pending */ \
    X(mig_limit) X(gpu_instance) X(compute_instance) X(multiprocessors) \
    X(memory) /* total, used, and from newer libraries reserved */ \
    X(bar1) /* total, used */ \
    X(utilization) /* GPU, memory */ \
    X(encoder) X(decoder) X(temperature) X(memory_temperature) X(temperature_limit) X(fan) X(power) \
    X(power_cap) X(power_cap_default) X(power_cap_range) X(energy) X(clock) X(clock_max) X(clock_application) \
    X(clock_reasons) X(ecc_mode) X(ecc_errors) X(retired_pages) X(retirement_pending) \
    X(pcie_throughput) /* in KiB a second, by direction */ \
    X(ecc_errors_at) /* since the driver loaded, by the type of error and then the location */ \
    X(remapped_rows) /* correctable, uncorrectable, pending, failed */ \
    X(pcie_generation) X(pcie_generation_max) X(pcie_width) X(pcie_width_max) X(pcie_replays) X(link_state) \
    X(link_errors) X(link_remote_type) X(link_remote_pci) \
    X(field) /* by NVML's field ID, and then the link */ \
    X(fabric) /* state, status, and from newer libraries the health mask and its summary */ \
    X(repairs_pending) /* of a channel, of a TPC */ \
    X(unrepairable_memory) X(sram_threshold) X(temperature_margin) X(numa_node) \
    /* for each process: PID, bytes, GPU instance, compute instance */ \
    X(compute_processes) X(graphics_processes) X(mps_processes) \
    X(process_loads) /* for each recent sample, oldest first: PID, percent */
// clang-format on

#define GPUWARD_NVML_ENUMERATOR(name) name,
enum class Topic : std::uint8_t { GPUWARD_NVML_TOPICS(GPUWARD_NVML_ENUMERATOR) };
#undef GPUWARD_NVML_ENUMERATOR

constexpr std::size_t numbers_per_process = 4;

struct Question {
    Topic topic;
    unsigned first = 0; // NVML's selectors: which clock, sensor, link or counter
    unsigned second = 0;
};

/// The driver as a whole, a GPU, or a MIG device of that GPU.
struct Target {
    std::optional<unsigned> gpu{};
    std::optional<unsigned> mig{};
    Handle handle = nullptr; // from Topic::open; when opening a MIG device, its GPU's
};

struct Answer {
    int status = status::not_supported;
    std::vector<std::uint64_t> numbers{};
    std::string text{};
    Handle handle = nullptr;

    explicit operator bool() const { return status == status::success; }
};

/// NVIDIA's library, or a transcript of it. Safe to share among threads. Any question may hang.
class Backend {
public:
    virtual ~Backend() = default;
    virtual Answer ask(const Target& target, Question question) = 0;
};

/// libnvidia-ml.so.1. It is loaded when Topic::start is first asked, and a start that failed can be tried again.
std::shared_ptr<Backend> make_library();

} // namespace gpuward::sources::nvml

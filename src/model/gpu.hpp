#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/pci_address.hpp"
#include "base/reading.hpp"
#include "base/units.hpp"
#include "model/pci_route.hpp"

namespace gpuward {

enum class Vendor : std::uint8_t { amd, hygon, nvidia };
enum class GpuState : std::uint8_t { active, asleep, resetting, unresponsive, denied };
enum class GpuSource : std::uint8_t { sysfs, nvml, amd_smi, rocm_smi, hy_smi, nvidia_smi };

std::string_view name_of(Vendor vendor);
/// As the company writes it.
std::string_view maker_of(Vendor vendor);
std::string_view name_of(GpuState state);
std::string_view name_of(GpuSource source);

/// What is known without asking the device, and so even when it hangs.
struct GpuIdentity {
    int index = 0; // set once all GPUs are known
    Vendor vendor = Vendor::amd;
    GpuSource source = GpuSource::sysfs;
    GpuState state = GpuState::active;
    std::optional<PciAddress> pci; // absent only where a vendor's program does not say
    std::optional<int> partition;
    Reading<int> vendor_index; // counted in index order where the source does not say
    Reading<int> hip_index;
    Reading<int> cuda_index;
    Reading<int> kfd_node;
    Reading<std::uint32_t> kfd_gpu_id;
    Reading<int> render_minor;
    Reading<int> card;         // /dev/dri/cardN; with Needs::board
    Reading<int> nvidia_minor; // /dev/nvidiaN
    Reading<int> mig_gpu_instance;
    Reading<int> mig_compute_instance;
    Reading<std::uint64_t> hive_id;
    Reading<int> compute_units;
    bool shares_system_memory = false; // an APU
    bool virtual_function = false;     // an SR-IOV guest; with Needs::board

    /// The PCI address; "amd:3" where only a vendor's number is known.
    std::string device_id() const;
    /// device_id, with "/N" for a partition. What is stored or exported goes by this.
    std::string id() const;
};

/// Bits of GpuNumbers::throttle_reasons.
namespace throttle {
constexpr std::uint32_t power = 1U << 0; // at its power cap, which is normal under load
constexpr std::uint32_t current = 1U << 1;
constexpr std::uint32_t thermal = 1U << 2;
constexpr std::uint32_t hotspot = 1U << 3; // some idle Radeon cards set this, so alone it is no alarm
constexpr std::uint32_t hardware_slowdown = 1U << 4;
constexpr std::uint32_t power_brake = 1U << 5;
constexpr std::uint32_t other = 1U << 6;
} // namespace throttle

/// Every numeric reading. Each has a row in gpu_fields.cpp, which says what it means.
struct GpuNumbers {
    using Count = Reading<std::uint64_t>;
    using Measure = Reading<double>;

    Count memory_total_bytes, memory_used_bytes, memory_unattributed_bytes, memory_reserved_bytes;
    Count device_memory_total_bytes, device_memory_used_bytes;
    Count visible_memory_total_bytes, visible_memory_used_bytes, gtt_total_bytes, gtt_used_bytes;
    Measure busy_percent, partition_busy_percent, memory_busy_percent, encoder_busy_percent, decoder_busy_percent;
    Measure temperature_edge_c, temperature_junction_c, temperature_memory_c;
    Measure temperature_edge_limit_c, temperature_junction_limit_c, temperature_memory_limit_c;
    Measure temperature_shutdown_c;
    Measure power_w, power_cap_w, power_cap_default_w, power_cap_min_w, power_cap_max_w, energy_j;
    Measure core_clock_mhz, memory_clock_mhz, core_clock_max_mhz, memory_clock_max_mhz;
    Measure core_clock_application_mhz, memory_clock_application_mhz;
    Measure fastest_die_clock_mhz; // on a partitioned device, whose dies each have a clock
    Measure fan_rpm, fan_max_rpm, fan_percent, voltage_v;
    Reading<std::uint32_t> throttle_reasons;
    Count throttle_total_ticks, throttle_power_ticks, throttle_thermal_ticks;
    Count ecc_correctable, ecc_uncorrectable, ecc_deferred, ecc_correctable_lifetime, ecc_uncorrectable_lifetime;
    Count retired_pages, retired_pages_pending, retired_pages_failed, retired_pages_limit;
    Count retired_pages_correctable, retired_pages_uncorrectable;
    Count remapped_rows_correctable, remapped_rows_uncorrectable;
    Reading<bool> row_remap_pending, row_remap_failed, repair_pending, memory_unrepairable, sram_threshold_exceeded;
    Count pcie_width, pcie_width_max, pcie_replays, pcie_errors_correctable, pcie_errors_uncorrectable;
    Measure pcie_speed_gt_per_s, pcie_speed_max_gt_per_s;
    Count links_up, links_down, link_errors, linked_devices;
    Count link_received_bytes, link_sent_bytes;
    Clock::time_point link_bytes_time{};                                           // when those two were read
    Measure link_receive_rate = Missing::unread, link_send_rate = Missing::unread; // from the sampler, in bytes/s
    Measure pcie_traffic_bytes_per_s, pcie_received_bytes_per_s, pcie_sent_bytes_per_s;
    Reading<bool> links_switched;
    Reading<int> numa_node, memory_numa_node;
    Reading<std::uint32_t> pci_device_id, pci_subsystem_id;
    Reading<bool> ecc_enabled, persistence_mode, display_active, display_attached;
    Reading<bool> idle, leased;
    Count process_count;
    Measure memory_used_percent_reported; // all that some vendor tables say about memory
};

enum class LinkKind : std::uint8_t { same_device, xgmi, nvlink, pcie };

struct PeerLink {
    std::string peer_id;
    LinkKind kind = LinkKind::pcie;
    Reading<int> weight;                       // KFD's: lower is nearer
    Reading<int> lanes;                        // how many NVLinks
    Reading<std::uint64_t> bandwidth_mb_per_s; // at most
};

struct FirmwareVersion {
    std::string block;
    std::string version;
};

/// The part of a device's counter that one block or port has counted.
struct NamedCount {
    std::string name;
    std::uint64_t count = 0;
};

using Breakdown = Reading<std::vector<NamedCount>>;

/// What a runtime sees: a whole device, or one partition. A device's readings repeat on each of its partitions.
struct Gpu : GpuIdentity, GpuNumbers {
    using Text = Reading<std::string>;

    Text name, uuid, device_uuid, architecture, serial, part_number, vbios_version, driver_version;
    Text compute_partition, memory_partition, performance_level, compute_mode, local_cpus;
    Text recovery_action, fabric_state, fabric_health;
    std::string trouble; // why it is unresponsive, for people; empty where its source does not say
    Reading<std::vector<FirmwareVersion>> firmware;
    Reading<std::vector<PeerLink>> peers;
    Breakdown ecc_correctable_by_block, ecc_uncorrectable_by_block, ecc_deferred_by_block;
    Breakdown link_received_bytes_by_port, link_sent_bytes_by_port;
    PciRoute pci_route;

    Measure temperature_c() const { return temperature_junction_c.or_else(temperature_edge_c); }
    Measure device_core_clock_mhz() const {
        return fastest_die_clock_mhz.missing_as(Missing::unsupported) ? core_clock_mhz : fastest_die_clock_mhz;
    }
    Count memory_free_bytes() const;
    Measure link_received_bytes_per_s() const {
        return link_received_bytes ? link_receive_rate : link_received_bytes.reason();
    }
    Measure link_sent_bytes_per_s() const { return link_sent_bytes ? link_send_rate : link_sent_bytes.reason(); }
    Measure link_traffic_bytes_per_s() const;
};

/// The device id within a GPU's id.
std::string_view device_of(std::string_view gpu_id);
/// For ids from different times. A whole device and its partitions stand for each other, since the mode may change.
bool stand_for_each_other(std::string_view gpu_id, std::string_view other_id);

/// True for a whole device and for the first listed partition of one, so that totals count each device once.
bool leads_device(const std::vector<Gpu>& gpus, std::size_t position);
std::size_t device_count(const std::vector<Gpu>& gpus);

/// Also where it has no MIG device yet.
bool is_in_mig_mode(const Gpu& gpu);
/// The compute instances of one MIG GPU instance have its memory in common, and each reports all of it.
bool share_memory(const Gpu& left, const Gpu& right);

/// "gfx=0 umc=2".
std::string describe_parts(const std::vector<NamedCount>& parts);

/// "power,thermal", or "none".
std::string describe_throttle(std::uint32_t reasons);

} // namespace gpuward

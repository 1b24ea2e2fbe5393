#pragma once

// The part of NVML's binary interface that we use. A test compares each of these with NVIDIA's header.
namespace gpuward::sources::nvml {

using Handle = void*;

/// In place of a link's number, this asks for a field's sum over all links.
constexpr unsigned all_links = ~0U;

namespace status {
constexpr int success = 0;
constexpr int uninitialized = 1;
constexpr int invalid_argument = 2;
constexpr int not_supported = 3;
constexpr int no_permission = 4;
constexpr int not_found = 6;
constexpr int insufficient_size = 7;
constexpr int insufficient_power = 8;
constexpr int driver_not_loaded = 9;
constexpr int timeout = 10;
constexpr int irq_issue = 11;
constexpr int library_not_found = 12;
constexpr int function_not_found = 13;
constexpr int gpu_is_lost = 15;
constexpr int reset_required = 16;
constexpr int operating_system = 17;
constexpr int lib_rm_version_mismatch = 18;
constexpr int no_data = 21;
constexpr int argument_version_mismatch = 25;
constexpr int deprecated = 26;
constexpr int gpu_not_found = 28;
constexpr int unknown = 999;
} // namespace status

namespace abi {

constexpr unsigned clock_graphics = 0;
constexpr unsigned clock_mem = 2;
constexpr unsigned temperature_gpu = 0;
constexpr unsigned temperature_threshold_shutdown = 0;
constexpr unsigned temperature_threshold_slowdown = 1;
constexpr unsigned temperature_threshold_mem_max = 2;
constexpr unsigned memory_error_type_corrected = 0;
constexpr unsigned memory_error_type_uncorrected = 1;
constexpr unsigned volatile_ecc = 0;
constexpr unsigned aggregate_ecc = 1;
constexpr unsigned memory_location_l1_cache = 0;
constexpr unsigned memory_location_l2_cache = 1;
constexpr unsigned memory_location_dram = 2;
constexpr unsigned memory_location_register_file = 3;
constexpr unsigned memory_location_texture_memory = 4;
constexpr unsigned memory_location_texture_shm = 5;
constexpr unsigned memory_location_cbu = 6;
constexpr unsigned memory_location_sram = 7;
constexpr unsigned page_retirement_cause_multiple_single_bit_ecc_errors = 0;
constexpr unsigned page_retirement_cause_double_bit_ecc_error = 1;
constexpr unsigned computemode_default = 0;
constexpr unsigned computemode_exclusive_thread = 1;
constexpr unsigned computemode_prohibited = 2;
constexpr unsigned computemode_exclusive_process = 3;
constexpr unsigned pstate_15 = 15;
constexpr unsigned gpu_virtualization_mode_vgpu = 2;
constexpr unsigned device_mig_enable = 1;
constexpr unsigned nvlink_device_type_gpu = 0;
constexpr unsigned nvlink_device_type_switch = 2;
constexpr unsigned pcie_util_tx_bytes = 0;
constexpr unsigned pcie_util_rx_bytes = 1;
constexpr unsigned nvlink_error_dl_replay = 0;
constexpr unsigned nvlink_error_dl_recovery = 1;
constexpr unsigned nvlink_error_dl_crc_flit = 2;
constexpr unsigned nvlink_error_dl_crc_data = 3;
constexpr unsigned fi_dev_memory_temp = 82;
constexpr unsigned fi_dev_nvlink_link_count = 91;
constexpr unsigned fi_dev_nvlink_throughput_data_tx = 138;
constexpr unsigned fi_dev_nvlink_throughput_data_rx = 139;
constexpr unsigned fi_dev_temperature_slowdown_tlimit = 194;
constexpr unsigned fi_dev_nvlink_count_xmit_bytes = 202;
constexpr unsigned fi_dev_nvlink_count_rcv_bytes = 204;
constexpr unsigned fi_dev_nvlink_count_malformed_packet_errors = 206;
constexpr unsigned fi_dev_nvlink_count_buffer_overrun_errors = 207;
constexpr unsigned fi_dev_nvlink_count_rcv_errors = 208;
constexpr unsigned fi_dev_nvlink_count_rcv_general_errors = 210;
constexpr unsigned fi_dev_nvlink_count_local_link_integrity_errors = 211;
constexpr unsigned fi_dev_nvlink_count_link_recovery_events = 215;
constexpr unsigned fi_dev_nvlink_count_symbol_errors = 221;
constexpr unsigned fi_dev_get_gpu_recovery_action = 230;
constexpr unsigned gpu_recovery_action_none = 0;
constexpr unsigned gpu_recovery_action_gpu_reset = 1;
constexpr unsigned gpu_recovery_action_node_reboot = 2;
constexpr unsigned gpu_recovery_action_drain_p2p = 3;
constexpr unsigned gpu_recovery_action_drain_and_reset = 4;
constexpr unsigned gpu_fabric_state_not_supported = 0;
constexpr unsigned gpu_fabric_state_not_started = 1;
constexpr unsigned gpu_fabric_state_in_progress = 2;
constexpr unsigned gpu_fabric_state_completed = 3;
constexpr unsigned gpu_fabric_health_mask_shift_degraded_bw = 0;
constexpr unsigned gpu_fabric_health_mask_shift_route_recovery = 2;
constexpr unsigned gpu_fabric_health_mask_shift_route_unhealthy = 4;
constexpr unsigned gpu_fabric_health_mask_shift_access_timeout_recovery = 6;
constexpr unsigned gpu_fabric_health_mask_shift_incorrect_configuration = 8;
constexpr unsigned gpu_fabric_health_mask_width_degraded_bw = 0x3; // as of each flag
constexpr unsigned gpu_fabric_health_mask_degraded_bw_true = 1;    // likewise
constexpr unsigned gpu_fabric_health_mask_width_incorrect_configuration = 0xf;
constexpr unsigned gpu_fabric_health_mask_incorrect_configuration_none = 1;
constexpr unsigned gpu_fabric_health_summary_unhealthy = 2;
constexpr unsigned gpu_fabric_health_summary_limited_capacity = 3;
constexpr unsigned value_type_unsigned_int = 1;
constexpr unsigned value_type_unsigned_long = 2;
constexpr unsigned value_type_unsigned_long_long = 3;
constexpr unsigned value_type_signed_long_long = 4;
constexpr unsigned value_type_signed_int = 5;
constexpr unsigned value_type_unsigned_short = 6;
constexpr unsigned device_name_v2_buffer_size = 96; // the longest of the texts
constexpr unsigned long long value_not_available = ~0ULL;

constexpr unsigned long long reason_sw_power_cap = 0x04;
constexpr unsigned long long reason_hw_slowdown = 0x08;
constexpr unsigned long long reason_sync_boost = 0x10;
constexpr unsigned long long reason_sw_thermal_slowdown = 0x20;
constexpr unsigned long long reason_hw_thermal_slowdown = 0x40;
constexpr unsigned long long reason_hw_power_brake_slowdown = 0x80;

template <class Struct>
constexpr unsigned struct_version(unsigned number) {
    return sizeof(Struct) | number << 24;
}

struct PciInfo {
    char bus_id_legacy[16];
    unsigned domain, bus, device, pci_device_id, pci_sub_system_id;
    char bus_id[32];
};

struct Memory {
    unsigned long long total, free, used;
};

struct MemoryV2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

struct Bar1Memory {
    unsigned long long bar1_total, bar1_free, bar1_used;
};

struct Utilization {
    unsigned gpu, memory;
};

struct Temperature {
    unsigned version, sensor_type;
    int temperature;
};

struct MarginTemperature {
    unsigned version;
    int margin_temperature;
};

struct GpuFabricInfo {
    unsigned char cluster_uuid[16];
    int status;
    unsigned clique_id;
    unsigned char state;
};

struct GpuFabricInfoV2 {
    unsigned version;
    unsigned char cluster_uuid[16];
    int status;
    unsigned clique_id;
    unsigned char state;
    unsigned health_mask;
};

struct GpuFabricInfoV3 {
    unsigned version;
    unsigned char cluster_uuid[16];
    int status;
    unsigned clique_id;
    unsigned char state;
    unsigned health_mask;
    unsigned char health_summary;
};

struct RepairStatus {
    unsigned version, b_channel_repair_pending, b_tpc_repair_pending;
};

struct UnrepairableMemoryStatusV1 {
    unsigned b_unrepairable_memory;
};

struct EccSramErrorStatus {
    unsigned version;
    unsigned long long aggregate_unc_parity, aggregate_unc_sec_ded, aggregate_cor;
    unsigned long long volatile_unc_parity, volatile_unc_sec_ded, volatile_cor;
    unsigned long long aggregate_unc_bucket_l2, aggregate_unc_bucket_sm, aggregate_unc_bucket_pcie;
    unsigned long long aggregate_unc_bucket_mcu, aggregate_unc_bucket_other;
    unsigned b_threshold_exceeded;
};

struct DeviceAttributes {
    unsigned multiprocessor_count, shared_copy_engine_count, shared_decoder_count, shared_encoder_count;
    unsigned shared_jpeg_count, shared_ofa_count, gpu_instance_slice_count, compute_instance_slice_count;
    unsigned long long memory_size_mb;
};

struct FieldValue {
    unsigned field_id, scope_id;
    long long timestamp, latency_usec;
    unsigned value_type;
    int nvml_return;
    unsigned long long value; // a union, of which a narrower type takes the low bytes
};

struct ProcessInfoV1 {
    unsigned pid;
    unsigned long long used_gpu_memory;
};

struct ProcessInfo {
    unsigned pid;
    unsigned long long used_gpu_memory;
    unsigned gpu_instance_id, compute_instance_id;
};

struct ProcessUtilizationSample {
    unsigned pid;
    unsigned long long time_stamp; // in microseconds since 1970
    unsigned sm_util, mem_util, enc_util, dec_util;
};

} // namespace abi
} // namespace gpuward::sources::nvml

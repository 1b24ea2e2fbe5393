#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The `properties` files under /sys/class/kfd/kfd/topology/nodes: lines of a key and an unsigned decimal.
namespace gpuward::kernel {

struct KfdNode {
    std::uint32_t simd_count = 0; // 0 on a CPU node, of which nothing else is filled in
    std::uint32_t simd_per_cu = 0;
    std::uint32_t cpu_cores_count = 0;
    std::uint32_t vendor_id = 0;
    std::uint32_t device_id = 0;
    std::optional<std::uint32_t> domain;
    std::uint32_t location_id = 0; // bus << 8 | device << 3 | function, with a partition's number ORed in
    std::uint32_t render_minor = 0;
    std::uint32_t gfx_target_version = 0;
    std::uint32_t max_clock_mhz = 0;
    std::uint32_t dies = 0;      // of this node alone; 0 where the driver is too old to say
    std::uint64_t unique_id = 0; // 0 is none
    std::uint64_t hive_id = 0;   // likewise
};

struct KfdLink {
    std::uint32_t node_to = 0;
    bool xgmi = false;
    std::optional<std::uint32_t> weight;
    std::uint64_t max_bandwidth_mb_per_s = 0; // 0 is unknown
};

std::optional<KfdNode> parse_kfd_node(std::string_view text);
std::optional<KfdLink> parse_kfd_link(std::string_view text);
std::optional<std::uint64_t> parse_kfd_bank_size(std::string_view text);

/// 90010 is "gfx90a".
std::string gfx_name(std::uint32_t target_version);

} // namespace gpuward::kernel

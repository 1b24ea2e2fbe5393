#include "kernel/kfd_topology.hpp"

#include <fmt/core.h>

#include <array>

#include "base/text.hpp"

namespace gpuward::kernel {
namespace {

using KfdValue = std::optional<std::uint64_t>;

/// The values of `keys`, in one pass. Nothing if one of them is there and is no number.
template <std::size_t Count>
std::optional<std::array<KfdValue, Count>> pick_properties(std::string_view text,
                                                           const std::string_view (&keys)[Count]) {
    std::array<KfdValue, Count> values;
    text = trim(text);
    while (!text.empty()) {
        std::string_view line = take_line(text);
        const std::string_view key = take_word(line);
        for (std::size_t position = 0; position < Count; ++position) {
            if (key != keys[position]) continue;
            values[position] = parse_unsigned(line);
            if (!values[position]) return std::nullopt;
        }
    }
    return values;
}

std::uint32_t low_word(KfdValue value) {
    return static_cast<std::uint32_t>(value.value_or(0));
}

} // namespace

std::optional<KfdNode> parse_kfd_node(std::string_view text) {
    constexpr std::uint64_t first_render_minor = 128;
    constexpr std::uint64_t last_minor = (1U << 20) - 1;
    const auto values = pick_properties(
        text, {"simd_count", "simd_per_cu", "cpu_cores_count", "vendor_id", "device_id", "domain", "location_id",
               "drm_render_minor", "gfx_target_version", "max_engine_clk_fcompute", "unique_id", "hive_id", "num_xcc"});
    if (!values) return std::nullopt;
    const auto& [simds, per_cu, cores, vendor, device, domain, location, minor, gfx, clock, unique, hive, dies] =
        *values;
    if (!simds) return std::nullopt;
    if (*simds == 0) return KfdNode{};
    if (!vendor || !location || !minor || *minor < first_render_minor || *minor > last_minor) return std::nullopt;
    return KfdNode{.simd_count = low_word(simds),
                   .simd_per_cu = low_word(per_cu),
                   .cpu_cores_count = low_word(cores),
                   .vendor_id = low_word(vendor),
                   .device_id = low_word(device),
                   .domain = domain ? std::optional(low_word(domain)) : std::nullopt,
                   .location_id = low_word(location),
                   .render_minor = low_word(minor),
                   .gfx_target_version = low_word(gfx),
                   .max_clock_mhz = low_word(clock),
                   .dies = low_word(dies),
                   .unique_id = unique.value_or(0),
                   .hive_id = hive.value_or(0)};
}

std::optional<KfdLink> parse_kfd_link(std::string_view text) {
    constexpr std::uint64_t xgmi_type = 11;
    const auto values = pick_properties(text, {"type", "node_to", "weight", "max_bandwidth"});
    if (!values) return std::nullopt;
    const auto& [type, node_to, weight, bandwidth] = *values;
    if (!type || !node_to) return std::nullopt;
    return KfdLink{.node_to = low_word(node_to),
                   .xgmi = *type == xgmi_type,
                   .weight = weight ? std::optional(low_word(weight)) : std::nullopt,
                   .max_bandwidth_mb_per_s = bandwidth.value_or(0)};
}

std::optional<std::uint64_t> parse_kfd_bank_size(std::string_view text) {
    const auto values = pick_properties(text, {"size_in_bytes"});
    return values ? values->front() : std::nullopt;
}

std::string gfx_name(std::uint32_t target_version) {
    return fmt::format("gfx{}{:x}{:x}", target_version / 10000, target_version / 100 % 100, target_version % 100);
}

} // namespace gpuward::kernel

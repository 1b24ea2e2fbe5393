#include "sources/nvml/fabric.hpp"

namespace gpuward::sources::nvml {
namespace {

Gpu::Text fabric_state_in(const Answer& answer) {
    const auto state = NvmlDevice::number_in(answer, 0);
    const auto outcome = NvmlDevice::number_in(answer, 1);
    if (!state) return state.reason();
    switch (*state) {
    case abi::gpu_fabric_state_not_supported: return Missing::unsupported;
    case abi::gpu_fabric_state_not_started: return std::string("not-started");
    case abi::gpu_fabric_state_in_progress: return std::string("in-progress");
    case abi::gpu_fabric_state_completed:
        if (!outcome) return Missing::invalid;
        return std::string(*outcome == status::success ? "completed" : "failed");
    default: return Missing::invalid;
    }
}

/// The worst condition that the health bits show.
Gpu::Text fabric_health_of(std::uint64_t mask, std::uint64_t summary) {
    const auto is_set = [&](unsigned shift) {
        return (mask >> shift & abi::gpu_fabric_health_mask_width_degraded_bw) ==
               abi::gpu_fabric_health_mask_degraded_bw_true;
    };
    const std::uint64_t configuration = mask >> abi::gpu_fabric_health_mask_shift_incorrect_configuration &
                                        abi::gpu_fabric_health_mask_width_incorrect_configuration;
    if (configuration > abi::gpu_fabric_health_mask_incorrect_configuration_none) return std::string("misconfigured");
    if (is_set(abi::gpu_fabric_health_mask_shift_route_unhealthy)) return std::string("bad-route");
    if (is_set(abi::gpu_fabric_health_mask_shift_degraded_bw) ||
        summary == abi::gpu_fabric_health_summary_limited_capacity)
        return std::string("degraded");
    if (is_set(abi::gpu_fabric_health_mask_shift_route_recovery) ||
        is_set(abi::gpu_fabric_health_mask_shift_access_timeout_recovery))
        return std::string("recovering");
    if (summary == abi::gpu_fabric_health_summary_unhealthy) return std::string("unhealthy");
    // Hopper sets none of these bits, whether or not it is healthy.
    return mask == 0 && summary == 0 ? Gpu::Text() : std::string("healthy");
}

} // namespace

void read_fabric(NvmlDevice& device, Gpu& whole) {
    const Answer answer = device.ask({Topic::fabric});
    whole.fabric_state = fabric_state_in(answer);
    if (!whole.fabric_state) {
        whole.fabric_health = whole.fabric_state;
    } else if (*whole.fabric_state == "completed") {
        whole.fabric_health = fabric_health_of(NvmlDevice::number_in(answer, 2).value_or(0),
                                               NvmlDevice::number_in(answer, 3).value_or(0));
    }
}

} // namespace gpuward::sources::nvml

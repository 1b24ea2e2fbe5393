#include "model/acknowledged.hpp"

#include <array>

namespace gpuward {

std::span<const RecordedNumber> recorded_numbers() {
    using enum RecordedNumber::Lifetime;
    static constexpr std::array rows{
        RecordedNumber{"ecc_uncorrectable", &Gpu::ecc_uncorrectable, boot, "ecc", "uncorrectable"},
        RecordedNumber{"ecc_correctable", &Gpu::ecc_correctable, boot, "ecc", "correctable"},
        RecordedNumber{"ecc_deferred", &Gpu::ecc_deferred, boot, "ecc", "deferred"},
        RecordedNumber{"pcie_replays", &Gpu::pcie_replays, boot, "pcie", "replays"},
        RecordedNumber{"pcie_errors_correctable", &Gpu::pcie_errors_correctable, boot, "pcie", "corrected"},
        RecordedNumber{"pcie_errors_uncorrectable", &Gpu::pcie_errors_uncorrectable, boot, "pcie", "errors"},
        RecordedNumber{"link_errors", &Gpu::link_errors, boot, "links", "errors"},
        RecordedNumber{"throttle_total_ticks", &Gpu::throttle_total_ticks, boot, "throttle", "residency"},
        RecordedNumber{"throttle_thermal_ticks", &Gpu::throttle_thermal_ticks, boot, "throttle", "residency"},
        RecordedNumber{"retired_pages_failed", &Gpu::retired_pages_failed, lasting, "retired-pages", "failed"},
        RecordedNumber{"pcie_width", &Gpu::pcie_width, state, "pcie", "width"},
        RecordedNumber{"links_up", &Gpu::links_up, state, "links", "down"},
        RecordedNumber{"linked_devices", &Gpu::linked_devices, state, "links", "peers"},
    };
    return rows;
}

} // namespace gpuward

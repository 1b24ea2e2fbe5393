#pragma once

#include <span>
#include <vector>

#include "model/snapshot.hpp"
#include "render/styled_text.hpp"

namespace gpuward::render {

/// Those GPUs of a selection that are one device: a whole one, or some of its partitions.
struct Device {
    std::vector<const Gpu*> gpus;

    /// The one whose sensors speak for the device.
    const Gpu& lead() const;
    bool partitioned() const { return gpus.front()->partition.has_value(); }
    /// An APU that is awake has a second row, for the system memory that it maps.
    bool shows_gtt() const { return lead().shares_system_memory && lead().state == GpuState::active; }
    std::vector<int> indexes() const;
    Gpu::Count memory_used() const;
    Gpu::Count memory_total() const;
    /// Also known where a vendor's table gives only a percentage.
    std::optional<double> memory_fraction() const;
    Line memory_cell() const;
    Line memory_bar(std::size_t width, const Display& display) const;
};

/// In index order.
std::vector<Device> devices_of(const Snapshot& snapshot, std::span<const int> gpus);

/// The host and its totals, in which each device counts once.
Line headline(const Snapshot& snapshot, std::span<const Device> devices, const Display& display);

} // namespace gpuward::render

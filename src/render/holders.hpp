#pragma once

#include "render/devices.hpp"

namespace gpuward::render {

/// "leased by alice, PID 4242 (python3), for 12m".
Line lease_line(const Lease& lease);

/// For each device, the lines that say who holds it: processes, leases, and memory that nobody accounts for.
std::vector<std::vector<Line>> holder_lines(const Snapshot& snapshot, std::span<const Device> devices,
                                            std::size_t index_width, const Display& display);

} // namespace gpuward::render

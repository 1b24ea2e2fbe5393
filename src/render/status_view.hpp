#pragma once

#include <span>
#include <string>

#include "model/snapshot.hpp"
#include "render/styled_text.hpp"

namespace gpuward::render {

/// All that status_view shows, and no more.
constexpr Needs status_view_needs = Needs::name | Needs::memory | Needs::more_memory | Needs::busy |
                                    Needs::temperature | Needs::power | usual_process_needs | Needs::leases;

/// Each device, with who holds it underneath.
std::string status_view(const Snapshot& snapshot, std::span<const int> gpus, const Display& display);

} // namespace gpuward::render

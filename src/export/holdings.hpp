#pragma once

#include <string>
#include <vector>

#include "model/workload.hpp"
#include "timeline/sample.hpp"

namespace gpuward::exporter {

enum class HolderKind : std::uint8_t { job, pod, container, user, process };

struct Label {
    std::string_view name;
    std::string value;

    auto operator<=>(const Label&) const = default;
};

/// What one job, pod, container, user or process holds on one GPU.
struct Holding {
    const Gpu* gpu;
    std::vector<Label> labels; // valid UTF-8, and no two holdings of a GPU have the same
    std::uint64_t bytes;
};

/// A sum with an unreadable part is left out.
std::vector<Holding> holdings(const timeline::Sample& sample, HolderKind kind);

} // namespace gpuward::exporter

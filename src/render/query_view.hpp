#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/gpu_fields.hpp"
#include "model/snapshot.hpp"
#include "render/styled_text.hpp"

namespace gpuward::render {

/// Chosen fields of chosen GPUs. Beside the field table's names it knows `time` and `host`.
class GpuQuery {
public:
    static Result<GpuQuery> parse(std::span<const std::string> names);

    Needs needs() const;
    std::string csv(const Snapshot& snapshot, std::span<const int> gpus, bool with_heading) const;
    std::string table(const Snapshot& snapshot, std::span<const int> gpus, bool with_heading,
                      const Display& display) const;
    std::string json(const Snapshot& snapshot, std::span<const int> gpus) const;

private:
    struct Item {
        std::string_view name;
        const GpuField* field = nullptr;

        Value get(const Snapshot& snapshot, int gpu) const;
    };

    std::vector<Item> items_;
};

} // namespace gpuward::render

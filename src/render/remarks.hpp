#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/snapshot.hpp"
#include "render/styled_text.hpp"

namespace gpuward::render {

/// A sentence on what a table's marks mean for the reader.
struct Remark {
    std::string topic;
    Tone tone = Tone::plain;
    std::string text;
};

/// Stray contexts, dead processes, and processes that the caller cannot see.
std::vector<Remark> remarks_on(const Snapshot& snapshot, std::span<const int> gpus);
/// That runs are waiting, if any are.
std::optional<Remark> queue_remark(const Snapshot& snapshot);
/// What the caller cannot see, unless the processes in sight account for these GPUs' memory.
std::optional<Remark> visibility_remark(const Snapshot& snapshot, std::span<const int> gpus);
std::vector<Line> remark_lines(std::span<const Remark> remarks, const Display& display);

} // namespace gpuward::render

#pragma once

#include <optional>
#include <string_view>

#include "collectives/test_output.hpp"

namespace gpuward::collectives {

/// An acceptance limit for all_reduce. It holds only at its own message size and number of GPUs.
struct PublishedFigure {
    std::string_view model; // a part of the GPU's name
    int hosts = 0;
    int ranks = 0;
    std::uint64_t bytes = 0;
    double busbw = 0;
    std::string_view publisher;
};

struct PublishedComparison {
    const PublishedFigure* figure = nullptr;
    double measured = 0; // the in-place bus bandwidth at the figure's size, or the run's best
};

/// Returns nothing if no figure fits the run.
std::optional<PublishedComparison> compare_with_published(const TestOutput& output, std::string_view model, int hosts);

/// Returns the model's lowest figure if the run is so far below it that a different number of GPUs, size or operation
/// cannot be the reason. A run that names no model is compared with every model's figures.
std::optional<PublishedComparison> far_below_published(const TestOutput& output, std::string_view model);

} // namespace gpuward::collectives

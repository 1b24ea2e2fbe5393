#include "collectives/published.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "base/units.hpp"

namespace gpuward::collectives {
namespace {

// From ROCm/system-acceptance-docs and Azure/azurehpc-health-checks. AMD's MI210 limits name no size, and are left out.
constexpr std::array<PublishedFigure, 11> published_figures{{
    {"MI300X", 1, 8, 8 * GiB, 304, "AMD"},
    {"MI300X", 1, 8, 16 * GiB, 314, "Azure"},
    {"MI300X", 2, 16, 8 * GiB, 304, "AMD"},
    {"MI350X", 1, 8, 8 * GiB, 350, "AMD"},
    {"MI355X", 1, 8, 8 * GiB, 350, "AMD"},
    {"MI250", 1, 8, 8 * GiB, 125, "AMD"},
    {"MI300A", 1, 4, 8 * GiB, 230, "AMD"},
    {"MI100", 1, 4, 8 * GiB, 72, "AMD"},
    {"H100 80GB HBM3", 1, 8, 16 * GiB, 460, "Azure"},
    {"H100 SXM", 1, 8, 16 * GiB, 460, "Azure"},
    {"A100-SXM", 1, 8, 16 * GiB, 228, "Azure"},
}};

} // namespace

std::optional<PublishedComparison> compare_with_published(const TestOutput& output, std::string_view model, int hosts) {
    if (output.operation != "all_reduce") return std::nullopt;
    const std::string name = to_lower(model);
    for (const PublishedFigure& figure : published_figures) {
        if (figure.hosts != hosts || figure.ranks != output.ranks() || !contains(name, to_lower(figure.model)))
            continue;
        for (const SizeRow& row : output.rows) {
            if (row.bytes == figure.bytes) return PublishedComparison{&figure, row.busbw};
        }
    }
    return std::nullopt;
}

std::optional<PublishedComparison> far_below_published(const TestOutput& output, std::string_view model) {
    constexpr std::uint64_t least_bandwidth_size = 64 * MiB; // smaller messages measure latency
    if (std::ranges::none_of(output.rows, [](const SizeRow& row) { return row.bytes >= least_bandwidth_size; }))
        return std::nullopt;
    const std::string name = to_lower(model);
    const PublishedFigure* lowest = nullptr;
    for (const PublishedFigure& figure : published_figures) {
        const bool fits = contains(name, to_lower(figure.model)) || to_lower(figure.model).starts_with(name);
        if (fits && (lowest == nullptr || figure.busbw < lowest->busbw)) lowest = &figure;
    }
    // Between hosts, operations such as alltoall are bound by one adapter's speed.
    const double share = output.operation == "all_reduce" ? 0.1 : 0.025;
    const double best = output.peak().value_or(0);
    if (lowest == nullptr || best >= share * lowest->busbw) return std::nullopt;
    return PublishedComparison{lowest, best};
}

} // namespace gpuward::collectives

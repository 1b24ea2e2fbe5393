#pragma once

#include <algorithm>
#include <span>

#include "base/text.hpp"
#include "sources/smi/values.hpp"

// The forms that nvidia-smi prints, and what they say of a GPU's health.
namespace gpuward::sources::smi {

/// A row's values under their headings, which have lost their "[MiB]".
class CsvRow {
public:
    CsvRow(const std::vector<std::string_view>& headings, std::string_view line)
        : headings_(headings), cells_(split(line, ',')) {
        // Nothing is quoted, and only a process's name can have commas in it.
        const std::size_t name = std::ranges::find(headings, "process_name") - headings.begin();
        if (name == headings.size() || cells_.size() <= headings.size()) return;
        const std::size_t extra = cells_.size() - headings.size();
        cells_[name] = {cells_[name].begin(), cells_[name + extra].end()};
        cells_.erase(cells_.begin() + name + 1, cells_.begin() + name + 1 + extra);
    }

    bool fits() const { return cells_.size() == headings_.size(); }
    std::span<const std::string_view> cells() const { return cells_; }
    /// As opposed to a warning with a comma or two.
    bool looks_like_data() const {
        const bool starts_with_address = !cells_.empty() && PciAddress::parse(trim(cells_.front()));
        return starts_with_address || cells_.size() > std::max<std::size_t>(3, headings_.size() / 8);
    }
    std::optional<std::string_view> operator[](std::string_view heading) const {
        const auto found = std::ranges::find(headings_, heading);
        if (found == headings_.end()) return std::nullopt;
        return trim(cells_[found - headings_.begin()]);
    }

private:
    const std::vector<std::string_view>& headings_;
    std::vector<std::string_view> cells_;
};

/// The recovery action, the fabric, and whether the GPU is lost or needs a reset. The row's other values come first.
void take_health(const CsvRow& row, Gpu& gpu, VendorReport& report);

// Each says whether it found its form.
bool take_unreachable_gpu(std::string_view line, VendorReport& report);
bool take_failed_start(std::string_view line, VendorReport& report);
/// `nvidia-smi -q -d ECC`, for what has no column.
bool read_repairs(std::span<const std::string_view> lines, VendorReport& report);

} // namespace gpuward::sources::smi

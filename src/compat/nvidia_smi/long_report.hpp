#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "compat/nvidia_smi/nvidia_fields.hpp"

namespace gpuward::nvidia_smi {

/// What `nvidia-smi -q` prints.
class LongReport {
public:
    /// `sections` are those of -d; with none, the report is whole.
    static Result<LongReport> parse(std::span<const std::string> sections);

    Needs needs() const;
    /// Of one GPU or more.
    std::string text(std::span<const NvidiaRow> gpus) const;

private:
    bool shows(std::string_view section) const;

    std::vector<std::string> sections_;
};

} // namespace gpuward::nvidia_smi

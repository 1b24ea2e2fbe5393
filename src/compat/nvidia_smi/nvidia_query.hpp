#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "compat/nvidia_smi/nvidia_fields.hpp"

namespace gpuward::nvidia_smi {

/// In the snapshot's order, counted from 0.
std::vector<NvidiaRow> nvidia_rows(const Snapshot& snapshot);

/// What `-i` names: indexes, UUIDs, bus ids or serials, separated by commas. Empty if any of them names nothing.
std::vector<NvidiaRow> nvidia_rows_named(const Snapshot& snapshot, std::string_view ids);

/// Our indexes of their GPUs.
std::vector<int> gpus_of(std::span<const NvidiaRow> rows);

/// The row once for each process on its GPU.
std::vector<NvidiaRow> process_rows_of(NvidiaRow row);

/// What `nvidia-smi -L` prints.
std::string nvidia_gpu_list(std::span<const NvidiaRow> rows);

/// One of nvidia-smi's --query options with its --format. Errors are in nvidia-smi's words.
class NvidiaQuery {
public:
    static Result<NvidiaQuery> parse(const QuerySubject& subject, std::span<const std::string> names,
                                     std::span<const std::string> format);

    Needs needs() const;
    /// Empty under `noheader`.
    std::string heading() const;
    std::string lines(std::span<const NvidiaRow> gpus) const;

private:
    std::string line_of(const NvidiaRow& row) const;

    bool lists_processes_ = false;
    std::vector<const NvidiaField*> fields_;
    std::vector<std::string> headings_;
    bool with_heading_ = true;
    bool with_units_ = true;
};

} // namespace gpuward::nvidia_smi

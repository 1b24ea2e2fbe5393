#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "model/gpu_fields.hpp"
#include "model/snapshot.hpp"

namespace gpuward {

/// One process on one GPU. It points into a snapshot.
struct ProcessRow {
    const Process* process = nullptr;
    const GpuUse* use = nullptr; // null, like `gpu`, where it only opened the driver
    const Gpu* gpu = nullptr;
};

/// By PID, then by GPU.
std::vector<ProcessRow> process_rows(const Snapshot& snapshot, bool with_attached = false);

enum class ProcessScope : std::uint8_t { process, on_gpu };

/// One row of the table behind `ps`, JSON, the live view and the library.
struct ProcessField {
    std::string_view name;
    std::string_view heading; // also accepted as its name
    std::string_view unit;    // "bytes", "seconds", "percent" or none
    ProcessScope scope;
    Needs needs;
    std::string_view help;
    Value (*read)(const ProcessRow&);

    /// Empty text stands for "there is none", as with the job of a process outside Slurm, which is not a missing value.
    Value get(const ProcessRow& row) const;
};

std::span<const ProcessField> process_fields();

/// Ignores case. The error offers the nearest name.
Result<const ProcessField*> find_process_field(std::string_view name);

bool is_none(const Value& value);

} // namespace gpuward

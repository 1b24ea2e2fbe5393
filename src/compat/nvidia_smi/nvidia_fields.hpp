#pragma once

#include <optional>
#include <span>
#include <string>

#include "model/process.hpp"
#include "model/snapshot.hpp"

// nvidia-smi's names for our readings.
namespace gpuward::nvidia_smi {

/// A line of nvidia-smi's output. It lists a MIG device once, where we list its instances.
struct NvidiaRow {
    const Snapshot* snapshot = nullptr;
    const Gpu* gpu = nullptr;
    int index = 0;
    int count = 0;
    const Process* process = nullptr; // in a list of processes
    const GpuUse* use = nullptr;
};

struct NvidiaField {
    std::string_view name;  // as the header has it
    std::string_view alias; // or empty
    std::string_view unit;
    Needs needs = Needs::nothing;
    std::optional<std::string> (*get)(const NvidiaRow&) = nullptr; // null where we never have a value
};

/// What one of the --query options can be asked for.
struct QuerySubject {
    std::string_view option;
    std::span<const NvidiaField> fields;
    bool lists_processes = false; // in place of GPUs
};

std::span<const QuerySubject> query_subjects();

/// What stands for no value outside the CSV, which has it in brackets.
constexpr std::string_view absent_value = "N/A";

/// A field of a query, or one that only `-q` shows. The name must be one of those.
const NvidiaField& field_named(std::string_view name);
/// Printable, and with its unit; else `absent_value`.
std::string plain_value(std::string_view name, const NvidiaRow& row);
/// As the first GPU that answered has it; else `absent_value`.
std::string driver_version_of(const Snapshot& snapshot);

bool is_mig_instance(const Gpu& gpu);
/// The device's for a MIG instance.
const Gpu::Text& nvidia_uuid(const Gpu& gpu);

} // namespace gpuward::nvidia_smi

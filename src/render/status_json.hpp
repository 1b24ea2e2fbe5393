#pragma once

#include <span>
#include <string>

#include "base/json_writer.hpp"
#include "model/process_fields.hpp"
#include "model/snapshot.hpp"

namespace gpuward::render {

/// Every field that was read, of every GPU and every process on one. One line.
std::string status_json(const Snapshot& snapshot);
/// Likewise, for these GPUs only.
std::string status_json(const Snapshot& snapshot, std::span<const int> gpus);

/// A document with these fields of these GPUs.
std::string gpus_json(const Snapshot& snapshot, std::span<const int> gpus, std::span<const GpuField* const> fields);

/// Opens a document, with the keys that every one starts with: schema, host, time, simulated, errors and notes.
JsonWriter begin_document(const Snapshot& snapshot);

/// Null for a missing value, and for empty text.
void write_value(JsonWriter& json, const Value& value);

/// An object with the fields of these groups, and `missing`.
void write_gpu(JsonWriter& json, const Gpu& gpu, Needs read);

/// An array with one object for each process of these rows, in the order of their first rows.
void write_processes(JsonWriter& json, std::span<const ProcessRow> rows, std::span<const ProcessField* const> fields);

std::vector<const ProcessField*> process_fields_read(Needs read);

void write_lease(JsonWriter& json, const Lease& lease);

} // namespace gpuward::render

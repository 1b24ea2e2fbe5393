#include "render/status_json.hpp"

#include <algorithm>
#include <map>

#include "render/devices.hpp"
#include "render/json_record.hpp"

namespace gpuward::render {
namespace {

void add_field(JsonWriter& json, JsonRecord& record, std::string_view name, const Value& value) {
    if (const auto* reason = std::get_if<Missing>(&value)) return record.add_missing(name, *reason);
    write_value(json.key(name), value);
}

bool was_read(Needs field, Needs read) {
    return without(field, read) == Needs::nothing;
}

void write_gpu_fields(JsonWriter& json, const Gpu& gpu, std::span<const GpuField* const> fields) {
    JsonRecord record(json);
    for (const GpuField* field : fields) {
        if (field->parts != nullptr && gpu.*field->parts) {
            json.key(field->name).begin_object();
            for (const auto& [name, count] : *(gpu.*field->parts)) json.member(name, count);
            json.end_object();
            continue;
        }
        const bool whole_device = field->name == "partition" && !gpu.partition; // null, and yet nothing is missing
        add_field(json, record, field->name, whole_device ? std::string() : field->get(gpu));
    }
    record.end();
}

void write_rows_of_process(JsonWriter& json, std::span<const ProcessRow> rows,
                           std::span<const ProcessField* const> fields) {
    const auto add_fields = [&](JsonRecord& record, const ProcessRow& row, ProcessScope scope) {
        for (const ProcessField* field : fields) {
            if (field->scope == scope) add_field(json, record, field->name, field->get(row));
        }
    };
    JsonRecord process(json);
    add_fields(process, rows.front(), ProcessScope::process);
    json.key("gpus").begin_array();
    for (const ProcessRow& row : rows) {
        if (row.use == nullptr) continue;
        JsonRecord use(json);
        add_fields(use, row, ProcessScope::on_gpu);
        use.end();
    }
    json.end_array();
    process.end();
}

void write_unclaimed(JsonWriter& json, const UnclaimedDevice& device) {
    json.begin_object().member("pci", device.pci.text()).member("vendor", name_of(device.vendor));
    write_value(json.key("driver"), device.driver);
    json.end_object();
}

} // namespace

JsonWriter begin_document(const Snapshot& snapshot) {
    JsonWriter json;
    json.begin_object().member("schema", 1).member("host", snapshot.host).member("time", format_time(snapshot.time));
    json.member("simulated", snapshot.simulated).member("errors", snapshot.errors).member("notes", snapshot.notes);
    return json;
}

void write_lease(JsonWriter& json, const Lease& lease) {
    json.begin_object().member("gpus", lease.gpus).member("pid", lease.pid).member("name", lease.name);
    json.member("user", lease.user).member("age_s", lease.age_s).member("shared", lease.shared);
    json.member("promised_bytes", lease.promised_bytes).member("nested", lease.nested).end_object();
}

void write_value(JsonWriter& json, const Value& value) {
    if (is_none(value)) {
        json.null();
        return;
    }
    std::visit(
        [&]<class T>(const T& content) {
            if constexpr (std::is_same_v<T, Missing>) {
                json.null();
            } else {
                json.value(content);
            }
        },
        value);
}

void write_gpu(JsonWriter& json, const Gpu& gpu, Needs read) {
    std::vector<const GpuField*> fields;
    for (const GpuField& field : gpu_fields()) {
        if (was_read(field.needs, read)) fields.push_back(&field);
    }
    write_gpu_fields(json, gpu, fields);
}

std::string gpus_json(const Snapshot& snapshot, std::span<const int> gpus, std::span<const GpuField* const> fields) {
    JsonWriter json = begin_document(snapshot);
    json.key("gpus").begin_array();
    for (const int index : gpus) write_gpu_fields(json, snapshot.gpus[index], fields);
    return json.end_array().end_object().finish();
}

std::vector<const ProcessField*> process_fields_read(Needs read) {
    std::vector<const ProcessField*> fields;
    for (const ProcessField& field : process_fields()) {
        if (was_read(field.needs, read | Needs::process_memory)) fields.push_back(&field);
    }
    return fields;
}

void write_processes(JsonWriter& json, std::span<const ProcessRow> rows, std::span<const ProcessField* const> fields) {
    std::map<const Process*, std::vector<ProcessRow>> rows_of;
    for (const ProcessRow& row : rows) rows_of[row.process].push_back(row);
    json.begin_array();
    for (const ProcessRow& row : rows) {
        if (const auto unwritten = rows_of.extract(row.process))
            write_rows_of_process(json, unwritten.mapped(), fields);
    }
    json.end_array();
}

std::string status_json(const Snapshot& snapshot, std::span<const int> gpus) {
    std::vector<bool> selected(snapshot.gpus.size());
    for (const int index : gpus) selected[index] = true;
    std::vector<ProcessRow> rows = process_rows(snapshot);
    std::erase_if(rows, [&](const ProcessRow& row) { return !selected[row.use->gpu]; });

    JsonWriter json = begin_document(snapshot);
    json.member("gpus_complete", snapshot.gpus_complete);
    json.member("processes_complete",
                lists_every_process_on(gpus, snapshot) && wants_any(snapshot.needs, all_process_needs));
    json.key("gpus").begin_array();
    // Every field has its key, also the two that take too long to be read unasked.
    const Needs shown =
        snapshot.needs | (wants_any(snapshot.needs, Needs::traffic) ? Needs::timed_traffic : Needs::nothing);
    for (const int index : gpus) write_gpu(json, snapshot.gpus[index], shown);
    write_processes(json.end_array().key("processes"), rows, process_fields_read(snapshot.needs));
    json.key("leases").begin_array();
    for (const Lease& lease : snapshot.leases) {
        if (std::ranges::any_of(lease.gpus, [&](int index) { return selected[index]; })) write_lease(json, lease);
    }
    json.end_array().member("queue_length",
                            snapshot.leases_missing ? std::nullopt : std::optional(snapshot.queue.waiters));
    json.key("unclaimed_devices").begin_array();
    for (const UnclaimedDevice& device : snapshot.unclaimed) write_unclaimed(json, device);
    return json.end_array().end_object().finish();
}

std::string status_json(const Snapshot& snapshot) {
    return status_json(snapshot, all_indexes(snapshot));
}

} // namespace gpuward::render

#include "render/status_json.hpp"

#include <algorithm>
#include <map>

#include "render/devices.hpp"

namespace gpuward::render {
namespace {

/// Writes fields as members, and at the end the reasons for those that were missing.
class FieldObject {
public:
    explicit FieldObject(JsonWriter& json) : json_(json) { json_.begin_object(); }

    void add(std::string_view name, const Value& value) {
        if (const auto* reason = std::get_if<Missing>(&value)) missing_.emplace_back(name, *reason);
        write_value(json_.key(name), value);
    }

    void finish() {
        json_.key("missing").begin_object();
        for (const auto& [name, reason] : missing_) json_.member(name, name_of(reason));
        json_.end_object().end_object();
    }

private:
    JsonWriter& json_;
    std::vector<std::pair<std::string_view, Missing>> missing_;
};

bool was_read(Needs field, Needs read) {
    return without(field, read) == Needs::nothing;
}

void write_rows_of_process(JsonWriter& json, std::span<const ProcessRow> rows,
                           std::span<const ProcessField* const> fields) {
    const auto add_fields = [&](FieldObject& object, const ProcessRow& row, ProcessScope scope) {
        for (const ProcessField* field : fields) {
            if (field->scope == scope) object.add(field->name, field->get(row));
        }
    };
    FieldObject process(json);
    add_fields(process, rows.front(), ProcessScope::process);
    json.key("gpus").begin_array();
    for (const ProcessRow& row : rows) {
        if (row.use == nullptr) continue;
        FieldObject use(json);
        add_fields(use, row, ProcessScope::on_gpu);
        use.finish();
    }
    json.end_array();
    process.finish();
}

void write_lease(JsonWriter& json, const Lease& lease) {
    json.begin_object().member("gpus", lease.gpus).member("pid", lease.pid).member("name", lease.name);
    json.member("user", lease.user).member("age_s", lease.age_s).member("shared", lease.shared).end_object();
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

void write_value(JsonWriter& json, const Value& value) {
    std::visit(
        [&]<class T>(const T& content) {
            if constexpr (std::is_same_v<T, Missing>) {
                json.null();
            } else {
                is_none(value) ? json.null() : json.value(content);
            }
        },
        value);
}

void write_gpu(JsonWriter& json, const Gpu& gpu, std::span<const GpuField* const> fields) {
    FieldObject object(json);
    for (const GpuField* field : fields) {
        const bool whole_device = field->name == "partition" && !gpu.partition; // null, and yet nothing is missing
        object.add(field->name, whole_device ? std::string() : field->get(gpu));
    }
    object.finish();
}

void write_gpu(JsonWriter& json, const Gpu& gpu, Needs read) {
    std::vector<const GpuField*> fields;
    for (const GpuField& field : gpu_fields()) {
        if (was_read(field.needs, read)) fields.push_back(&field);
    }
    write_gpu(json, gpu, fields);
}

std::string gpus_json(const Snapshot& snapshot, std::span<const int> gpus, std::span<const GpuField* const> fields) {
    JsonWriter json = begin_document(snapshot);
    json.key("gpus").begin_array();
    for (const int index : gpus) write_gpu(json, snapshot.gpus[index], fields);
    return json.end_array().end_object().finish();
}

std::vector<const ProcessField*> process_fields_read(Needs read) {
    std::vector<const ProcessField*> fields;
    for (const ProcessField& field : process_fields()) {
        if (was_read(field.needs, read | Needs::process_memory)) fields.push_back(&field);
    }
    return fields;
}

void write_process(JsonWriter& json, const Process& process, const Snapshot& snapshot) {
    std::vector<ProcessRow> rows;
    rows.reserve(process.gpus.size());
    for (const GpuUse& use : process.gpus) rows.push_back({&process, &use, &snapshot.gpus[use.gpu]});
    if (rows.empty()) rows.push_back({&process});
    write_rows_of_process(json, rows, process_fields_read(snapshot.needs));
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
    json.member("processes_complete", snapshot.processes_complete && wants_any(snapshot.needs, all_process_needs));
    json.key("gpus").begin_array();
    for (const int index : gpus) write_gpu(json, snapshot.gpus[index], snapshot.needs);
    write_processes(json.end_array().key("processes"), rows, process_fields_read(snapshot.needs));
    json.key("leases").begin_array();
    for (const Lease& lease : snapshot.leases) {
        if (std::ranges::any_of(lease.gpus, [&](int index) { return selected[index]; })) write_lease(json, lease);
    }
    json.end_array().key("unclaimed_devices").begin_array();
    for (const UnclaimedDevice& device : snapshot.unclaimed) write_unclaimed(json, device);
    return json.end_array().end_object().finish();
}

std::string status_json(const Snapshot& snapshot) {
    return status_json(snapshot, all_indexes(snapshot));
}

} // namespace gpuward::render

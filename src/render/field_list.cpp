#include "render/field_list.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "model/process_fields.hpp"
#include "render/status_json.hpp"

namespace gpuward::render {

std::vector<FieldEntry> gpu_field_entries() {
    return mapped(gpu_fields(), [](const GpuField& field) {
        return FieldEntry{field.name, field.unit, field.scope == Scope::gpu ? "gpu" : "device", field.help};
    });
}

std::vector<FieldEntry> process_field_entries() {
    return mapped(process_fields(), [](const ProcessField& field) {
        return FieldEntry{field.name, field.unit, field.scope == ProcessScope::process ? "process" : "gpu", field.help};
    });
}

std::string field_list_view(const std::vector<FieldEntry>& entries, const Display& display) {
    std::size_t name_width = 0;
    for (const FieldEntry& entry : entries) name_width = std::max(name_width, entry.name.size());
    Display room = display;
    if (!display.terminal) room.width = SIZE_MAX; // one line a field, for grep
    std::string text;
    for (const FieldEntry& entry : entries) {
        const Line name = Line(entry.name, Tone::heading).pad_to(name_width + 2);
        text += text_of(wrapped(name, entry.help, Tone::plain, room), display);
    }
    return text;
}

std::string field_list_json(const std::vector<FieldEntry>& entries) {
    JsonWriter json;
    json.begin_object().member("schema", 1).key("fields").begin_array();
    for (const FieldEntry& entry : entries) {
        write_value(json.begin_object().member("name", entry.name).key("unit"), std::string(entry.unit));
        json.member("scope", entry.scope).member("help", entry.help).end_object();
    }
    return json.end_array().end_object().finish();
}

} // namespace gpuward::render

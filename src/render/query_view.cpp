#include "render/query_view.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "render/cells.hpp"
#include "render/csv.hpp"
#include "render/status_json.hpp"
#include "render/table.hpp"

namespace gpuward::render {

Value GpuQuery::Item::get(const Snapshot& snapshot, int gpu) const {
    if (field != nullptr) return field->get(snapshot.gpus[gpu]);
    return name == "time" ? format_time(snapshot.time) : snapshot.host;
}

Result<GpuQuery> GpuQuery::parse(std::span<const std::string> names) {
    GpuQuery query;
    for (const std::string& name : names) {
        if (const std::string lower = to_lower(name); lower == "time" || lower == "host") {
            query.items_.push_back({lower == "time" ? "time" : "host"});
            continue;
        }
        const auto field = find_gpu_field(name);
        if (!field) return pass_on(field);
        query.items_.push_back({(*field)->name, *field});
    }
    return query;
}

Needs GpuQuery::needs() const {
    Needs needs = Needs::nothing;
    for (const Item& item : items_) needs |= item.field != nullptr ? item.field->needs : Needs::nothing;
    return needs;
}

std::string GpuQuery::csv(const Snapshot& snapshot, std::span<const int> gpus, bool with_heading) const {
    auto values = mapped(items_, [](const Item& item) { return Value(std::string(item.name)); });
    std::string text = with_heading ? csv_line(values) : "";
    for (const int gpu : gpus) {
        std::ranges::transform(items_, values.begin(), [&](const Item& item) { return item.get(snapshot, gpu); });
        text += csv_line(values);
    }
    return text;
}

std::string GpuQuery::table(const Snapshot& snapshot, std::span<const int> gpus, bool with_heading,
                            const Display& display) const {
    Table table(mapped(items_, [](const Item& item) {
        return Column{std::string(item.name), item.field != nullptr && item.field->kind != FieldKind::label};
    }));
    for (const int gpu : gpus) {
        table.add_row(mapped(items_, [&](const Item& item) {
            return Cell(value_cell(item.get(snapshot, gpu), item.field != nullptr ? item.field->unit : ""));
        }));
    }
    return table.text(display, with_heading);
}

std::string GpuQuery::json(const Snapshot& snapshot, std::span<const int> gpus) const {
    std::vector<const GpuField*> fields;
    for (const Item& item : items_) {
        if (item.field != nullptr && std::ranges::count(fields, item.field) == 0) fields.push_back(item.field);
    }
    return gpus_json(snapshot, gpus, fields);
}

} // namespace gpuward::render

#include "render/process_view.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "render/cells.hpp"
#include "render/csv.hpp"

namespace gpuward::render {
namespace {

Column column_of(const ProcessField& field) {
    const bool is_number = !field.unit.empty() || field.name.ends_with("pid") || field.name == "index";
    return {std::string(field.heading), is_number, field.name == "command" ? 16U : 0U};
}

Line field_cell(const ProcessField& field, const ProcessRow& row) {
    return value_cell(field.get(row), field.unit);
}

const ProcessField& known_field(std::string_view name) {
    return **find_process_field(name);
}

} // namespace

Table usual_process_table(const Snapshot& snapshot, std::span<const ProcessRow> rows, ProcessFields extra,
                          const Display& display) {
    const ProcessField &index = known_field("index"), &memory = known_field("memory_bytes"),
                       &gtt = known_field("gtt_bytes"), &cpu = known_field("cpu_percent"),
                       &resident = known_field("resident_bytes"), &age = known_field("age_s"),
                       &command = known_field("command");
    const bool with_gtt = std::ranges::any_of(snapshot.gpus, &Gpu::shares_system_memory);
    const bool with_command =
        wants_any(snapshot.needs, Needs::process_commands) && std::ranges::count(extra, &command) == 0;

    std::vector<Column> columns{{"GPU", true},       {"PID", true},
                                {"USER", false, 8},  {"NAME", false, 15},
                                {"MEMORY", true},    {with_gtt ? "GTT" : "", true},
                                {"CPU", true, 0, 2}, {"RSS", true, 0, 3},
                                {"AGE", true, 0, 1}, {"OWNER"}};
    for (const ProcessField* field : extra) columns.push_back(column_of(*field));
    if (with_command) columns.push_back({"COMMAND", false, 16, 4});

    Table table(std::move(columns));
    for (const ProcessRow& row : rows) {
        const Process& process = *row.process;
        std::vector<Cell> cells{field_cell(index, row),  pid_cell(process),
                                user_cell(process),      process_name_cell(process),
                                field_cell(memory, row), with_gtt ? field_cell(gtt, row) : Line(),
                                field_cell(cpu, row),    field_cell(resident, row),
                                field_cell(age, row),    standing_cell(row, snapshot, display.width / 3, display)};
        for (const ProcessField* field : extra) cells.emplace_back(field_cell(*field, row));
        if (with_command) cells.emplace_back(field_cell(command, row));
        table.add_row(std::move(cells));
    }
    return table;
}

Table process_table(std::span<const ProcessRow> rows, ProcessFields fields) {
    Table table(mapped(fields, [](const ProcessField* field) { return column_of(*field); }));
    for (const ProcessRow& row : rows)
        table.add_row(mapped(fields, [&](const ProcessField* field) { return Cell(field_cell(*field, row)); }));
    return table;
}

std::string process_csv(std::span<const ProcessRow> rows, ProcessFields fields, bool with_heading) {
    std::vector<Value> values;
    for (const ProcessField* field : fields) values.emplace_back(std::string(field->name));
    std::string text = with_heading ? csv_line(values) : "";
    for (const ProcessRow& row : rows) {
        std::ranges::transform(fields, values.begin(), [&](const ProcessField* field) { return field->get(row); });
        text += csv_line(values);
    }
    return text;
}

} // namespace gpuward::render

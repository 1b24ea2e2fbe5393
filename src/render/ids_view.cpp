#include <algorithm>
#include <array>

#include "base/lists.hpp"
#include "render/cells.hpp"
#include "render/node_views.hpp"
#include "render/status_json.hpp"
#include "render/table.hpp"

namespace gpuward::render {
namespace {

struct IdColumn {
    std::string_view heading;
    std::string_view prefix;
    Reading<int> GpuIdentity::* member;
};

constexpr std::array<IdColumn, 5> numberings{{
    {"SMI", "", &GpuIdentity::vendor_index},
    {"HIP", "", &GpuIdentity::hip_index},
    {"CUDA", "", &GpuIdentity::cuda_index},
    {"NODE", "", &GpuIdentity::kfd_node},
    {"CARD", "card", &GpuIdentity::card},
}};

Cell device_file(const Gpu& gpu) {
    if (gpu.render_minor) return fmt::format("renderD{}", *gpu.render_minor);
    return gpu.nvidia_minor ? Cell(fmt::format("nvidia{}", *gpu.nvidia_minor)) : Cell("-", Tone::dim);
}

bool applies_to(const IdColumn& numbering, const Gpu& gpu) {
    // A runtime's column stays when a variable hides every GPU from it, since that is worth seeing.
    if (numbering.member == &GpuIdentity::hip_index && gpu.kfd_node) return true;
    if (numbering.member == &GpuIdentity::cuda_index) return gpu.vendor == Vendor::nvidia;
    return (gpu.*numbering.member).known();
}

/// "-" where the GPU has no such number or is hidden from that runtime, and "?" where it could not be read.
Cell numbering_cell(const IdColumn& numbering, const Gpu& gpu) {
    const Reading<int>& number = gpu.*numbering.member;
    if (number) return fmt::format("{}{}", numbering.prefix, *number);
    return {number.missing_as(Missing::unsupported) || number.missing_as(Missing::denied) ? "-" : "?", Tone::dim};
}

/// Neighbouring columns, with a row for each GPU.
struct ColumnGroup {
    std::vector<Column> columns;
    std::vector<std::vector<Cell>> rows;

    template <class CellOf>
    void add(Column column, std::span<const Gpu* const> gpus, CellOf cell_of) {
        columns.push_back(std::move(column));
        rows.resize(gpus.size());
        for (std::size_t row = 0; row < gpus.size(); ++row) rows[row].emplace_back(cell_of(*gpus[row]));
    }

    Table table() const {
        Table whole(columns);
        for (const std::vector<Cell>& row : rows) whole.add_row(row);
        return whole;
    }
};

ColumnGroup index_column(std::span<const Gpu* const> gpus) {
    ColumnGroup group;
    group.add({"GPU", true}, gpus, [](const Gpu& gpu) { return Cell(std::to_string(gpu.index), Tone::heading); });
    return group;
}

ColumnGroup number_columns(std::span<const Gpu* const> gpus) {
    ColumnGroup group = index_column(gpus);
    group.add({"ID"}, gpus, [](const Gpu& gpu) { return gpu.id(); });
    for (const IdColumn& numbering : numberings) {
        if (std::ranges::none_of(gpus, [&](const Gpu* gpu) { return applies_to(numbering, *gpu); })) continue;
        group.add({std::string(numbering.heading), numbering.prefix.empty()}, gpus,
                  [&](const Gpu& gpu) { return numbering_cell(numbering, gpu); });
    }
    group.add({"FILE"}, gpus, device_file);
    return group;
}

/// People copy the UUID, so it is never cut. The columns after it go where there is no room.
Table with_uuids(ColumnGroup group, std::span<const Gpu* const> gpus, const Display& display) {
    group.add({"UUID"}, gpus,
              [](const Gpu& gpu) { return gpu.uuid ? Line(*gpu.uuid) : missing_cell(gpu.uuid.reason()); });
    group.add({"NAME", false, 12, 1}, gpus, [&](const Gpu& gpu) { return name_cell(gpu, display.width / 5); });
    group.add({"GUID", true, 0, 2}, gpus, [](const Gpu& gpu) {
        return gpu.kfd_gpu_id ? Cell(std::to_string(*gpu.kfd_gpu_id)) : Cell("-", Tone::dim);
    });
    return group.table();
}

} // namespace

std::string ids_view(const Snapshot& snapshot, std::span<const int> indexes, const Display& display) {
    auto gpus = mapped(indexes, [&](const int index) { return &snapshot.gpus[index]; });
    const ColumnGroup numbers = number_columns(gpus);
    const Table all = with_uuids(numbers, gpus, display);
    // A pipe keeps one line for each GPU, for grep. On a terminal such a line would wrap inside the UUID.
    if (!display.terminal || all.fits(display)) return all.text(display);
    return numbers.table().text(display) + '\n' + with_uuids(index_column(gpus), gpus, display).text(display);
}

std::string ids_json(const Snapshot& snapshot, std::span<const int> gpus) {
    std::vector<const GpuField*> fields;
    for (const GpuField& field : gpu_fields()) {
        const bool is_identity = without(field.needs, Needs::name | Needs::runtime_index) == Needs::nothing;
        if (is_identity || field.name == "card") fields.push_back(&field);
    }
    return gpus_json(snapshot, gpus, fields);
}

} // namespace gpuward::render

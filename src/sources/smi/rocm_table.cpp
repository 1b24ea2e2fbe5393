#include <algorithm>

#include "base/text.hpp"
#include "sources/smi/output.hpp"
#include "sources/smi/rocm_smi.hpp"

namespace gpuward::sources::smi {
namespace {

/// Words, less the gaps inside "Temp (DieEdge)", "[0x74a1 : 0x00]" and "NPS1, SPX, 0". Columns do not always line up.
std::vector<std::string> table_cells(std::string_view line) {
    std::vector<std::string> cells;
    bool goes_on = false;
    int depth = 0;
    for (const std::string_view word : split_words(line)) {
        if (!cells.empty() && (goes_on || word.starts_with('('))) {
            (cells.back() += ' ') += word;
        } else {
            cells.emplace_back(word);
        }
        for (const char letter : word) depth += contains("([", {&letter, 1}) - contains(")]", {&letter, 1});
        goes_on = depth > 0 || word.ends_with(',');
    }
    return cells;
}

/// "0x74a1, 18421".
void take_ids_cell(Gpu& gpu, std::string_view cell) {
    take_hex<&Gpu::pci_device_id>(gpu, take_until(cell, ','));
    take_kfd_gpu_id(gpu, cell);
}

/// "[0x74a1 : 0x00]".
void take_model_cell(Gpu& gpu, std::string_view cell) {
    take_until(cell, '[');
    take_hex<&Gpu::pci_device_id>(gpu, take_until(cell, ':'));
}

/// "NPS1, CPX, 0".
void take_partitions_cell(Gpu& gpu, std::string_view cell) {
    take_text<&Gpu::memory_partition>(gpu, take_until(cell, ','));
    take_text<&Gpu::compute_partition>(gpu, take_until(cell, ','));
    take_partition(gpu, cell);
}

/// The table gives 0% also for a card with no fan.
void take_fan_cell(Gpu& gpu, std::string_view cell) {
    if (const auto percent = number_in(cell, 0, 100); percent != Reading(0.0)) offer(gpu.fan_percent, percent);
}

constexpr ReadingKey concise_columns[] = {
    {"node", take_index<&Gpu::kfd_node>},
    {"ids", take_ids_cell},
    {"[model", take_model_cell},
    {"temp", take_celsius<&Gpu::temperature_edge_c>},
    {"junction", take_celsius<&Gpu::temperature_junction_c>},
    {"avgpwr", take_measure<&Gpu::power_w>},
    {"power", take_measure<&Gpu::power_w>},
    {"pwrcap", take_limit<&Gpu::power_cap_w>},
    {"partitions", take_partitions_cell},
    {"sclk", take_measure<&Gpu::core_clock_mhz>},
    {"mclk", take_measure<&Gpu::memory_clock_mhz>},
    {"fan", take_fan_cell},
    {"perf", take_text<&Gpu::performance_level>},
    {"vram%", take_percent<&Gpu::memory_used_percent_reported>},
    {"gpu%", take_percent<&Gpu::busy_percent>},
    {"dcu%", take_percent<&Gpu::busy_percent>},
    {"hcu%", take_percent<&Gpu::busy_percent>},
    {"dec%", take_percent<&Gpu::decoder_busy_percent>},
    {"enc%", take_percent<&Gpu::encoder_busy_percent>},
};

struct ConciseHeading {
    std::vector<const ReadingKey*> columns; // null for one that we do not know
    bool names_follow_rows = false;
    bool is_hygon = false;
};

/// `below` is the next line, which may qualify the headings.
std::optional<ConciseHeading> concise_heading(std::string_view line, std::string_view below) {
    std::string_view words = line;
    const std::string first = to_lower(take_word(words));
    if (first != "gpu" && first != "device" && first != "dcu" && first != "hcu") return std::nullopt;
    ConciseHeading heading{.names_follow_rows = contains(below, "Name ("), .is_hygon = first.ends_with("cu")};
    for (const std::string& cell : table_cells(to_lower(line))) {
        std::string_view rest = cell;
        std::string_view name = take_word(rest);
        if (name == "temp" && (contains(rest, "junction") || contains(below, "(Junction)"))) name = "junction";
        const ReadingKey* column = std::ranges::find(concise_columns, name, &ReadingKey::name);
        heading.columns.push_back(column == std::end(concise_columns) ? nullptr : column);
    }
    const auto known =
        std::ranges::count_if(heading.columns, [](const ReadingKey* column) { return column != nullptr; });
    return known >= 3 ? std::optional(heading) : std::nullopt;
}

Result<Gpu*> read_concise_row(std::string_view line, const ConciseHeading& heading, VendorReport& report) {
    const std::vector<std::string> cells = table_cells(line);
    Gpu* gpu = cells.size() == heading.columns.size() ? numbered_gpu(report, cells.front()) : nullptr;
    if (gpu == nullptr) return fail("its table has the row {}, which does not fit the headings", excerpt(line));
    for (std::size_t position = 0; position < cells.size(); ++position) {
        if (const ReadingKey* column = heading.columns[position]) column->take(*gpu, cells[position]);
    }
    return gpu;
}

} // namespace

Result<bool> read_concise_table(OutputLines lines, VendorReport& report) {
    std::optional<ConciseHeading> heading;
    Gpu* last = nullptr;
    for (std::size_t position = 0; position < lines.size(); ++position) {
        const std::string_view line = lines[position];
        std::string_view words = line;
        const std::string_view first = take_word(words);
        if (!heading) {
            heading = concise_heading(line, position + 1 < lines.size() ? lines[position + 1] : "");
        } else if (parse_unsigned(first)) {
            const auto gpu = read_concise_row(line, *heading, report);
            if (!gpu) return pass_on(gpu);
            report.is_hygon |= heading->is_hygon;
            last = *gpu;
        } else if (last != nullptr && first.starts_with("==")) {
            break;
        } else if (last != nullptr && heading->names_follow_rows && line.starts_with(' ')) {
            take_name(*last, line);
        }
    }
    return last != nullptr;
}

} // namespace gpuward::sources::smi

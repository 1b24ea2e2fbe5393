#include "compat/nvidia_smi/nvidia_query.hpp"

#include <algorithm>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "model/selector.hpp"
#include "render/cells.hpp"
#include "render/csv.hpp"

namespace gpuward::nvidia_smi {
namespace {

constexpr std::string_view old_reasons = "clocks_throttle_reasons.", new_reasons = "clocks_event_reasons.";

/// nvidia-smi quotes nothing and its callers split at commas, so a comma or a quote in a name becomes an escape.
std::string unquoted_cell(std::string_view text) {
    std::string cell;
    for (const char c : printable(text)) cell += c == ',' ? "\\x2c" : c == '"' ? "\\x22" : std::string(1, c);
    return render::looks_like_formula(cell) && !parse_decimal(cell) ? "'" + cell : cell;
}

std::string last_word(const std::string& text) {
    return text.substr(text.rfind(' ') + 1);
}

bool is_row_of(const NvidiaRow& row, const Gpu& gpu) {
    return row.gpu == &gpu || (is_mig_instance(gpu) && row.gpu->device_id() == gpu.device_id());
}

bool is_named(const NvidiaRow& row, std::string_view id, std::span<const int> selected) {
    if (row.gpu->serial && *row.gpu->serial == id) return true;
    if (const auto index = parse_unsigned(id)) return *index == static_cast<std::uint64_t>(row.index);
    if (nvidia_uuid(*row.gpu) && equal_ignoring_case(*nvidia_uuid(*row.gpu), id)) return true;
    return std::ranges::any_of(selected, [&](int index) { return is_row_of(row, row.snapshot->gpus[index]); });
}

} // namespace

std::vector<NvidiaRow> nvidia_rows(const Snapshot& snapshot) {
    std::vector<NvidiaRow> rows;
    for (const Gpu& gpu : snapshot.gpus) {
        if (rows.empty() || !is_row_of(rows.back(), gpu))
            rows.push_back({&snapshot, &gpu, static_cast<int>(rows.size())});
    }
    for (NvidiaRow& row : rows) row.count = static_cast<int>(rows.size());
    return rows;
}

std::vector<NvidiaRow> nvidia_rows_named(const Snapshot& snapshot, std::string_view ids) {
    const std::vector<NvidiaRow> all = nvidia_rows(snapshot);
    std::vector<NvidiaRow> named;
    for (const std::string_view id : split(ids, ',')) {
        const std::vector<int> selected = select_gpus(trim(id), snapshot.gpus).value_or(std::vector<int>());
        const std::size_t before = named.size();
        std::ranges::copy_if(all, std::back_inserter(named),
                             [&](auto& row) { return is_named(row, trim(id), selected); });
        if (named.size() == before) return {};
    }
    return named;
}

std::vector<int> gpus_of(std::span<const NvidiaRow> rows) {
    std::vector<int> indexes;
    for (const NvidiaRow& row : rows) {
        for (const Gpu& gpu : row.snapshot->gpus) {
            if (is_row_of(row, gpu)) indexes.push_back(gpu.index);
        }
    }
    return indexes;
}

std::vector<NvidiaRow> process_rows_of(NvidiaRow row) {
    std::vector<NvidiaRow> rows;
    for (const Process& process : row.snapshot->processes) {
        for (const GpuUse& use : process.gpus) {
            if (!is_row_of(row, row.snapshot->gpus[use.gpu])) continue;
            row.process = &process;
            row.use = &use;
            rows.push_back(row);
        }
    }
    return rows;
}

std::string nvidia_gpu_list(std::span<const NvidiaRow> rows) {
    const auto shown = [](const Gpu::Text& text) { return printable(text.value_or("[N/A]")); };
    std::string text;
    for (const NvidiaRow& row : rows) {
        text += fmt::format("GPU {}: {} (UUID: {})\n", row.index, shown(render::model_of(*row.gpu)),
                            shown(nvidia_uuid(*row.gpu)));
        for (const Gpu& gpu : row.snapshot->gpus) {
            if (!is_mig_instance(gpu) || !is_row_of(row, gpu)) continue;
            text += fmt::format("  MIG {:<11} Device {:>2}: (UUID: {})\n", shown(gpu.name.map(last_word)),
                                *gpu.partition, shown(gpu.uuid));
        }
    }
    return text;
}

Result<NvidiaQuery> NvidiaQuery::parse(const QuerySubject& subject, std::span<const std::string> names,
                                       std::span<const std::string> format) {
    NvidiaQuery query;
    query.lists_processes_ = subject.lists_processes;
    for (const std::string& typed : format) {
        const std::string modifier = to_lower(typed);
        query.with_heading_ = query.with_heading_ && modifier != "noheader";
        query.with_units_ = query.with_units_ && modifier != "nounits";
        if (modifier != "csv" && modifier != "noheader" && modifier != "nounits") {
            return fail_usage("Format modifier is not recognized.");
        }
    }
    if (names.empty()) return fail_usage("Field \"\" is not a valid field to query.");
    for (const std::string& typed : names) {
        const bool old_spelling = typed.starts_with(old_reasons);
        const std::string name = old_spelling ? std::string(new_reasons) + typed.substr(old_reasons.size()) : typed;
        const auto field = std::ranges::find_if(subject.fields, [&](const NvidiaField& known) {
            return !name.empty() && (equal_ignoring_case(known.name, name) || equal_ignoring_case(known.alias, name));
        });
        if (field == subject.fields.end())
            return fail_usage("Field \"{}\" is not a valid field to query.", printable(typed));
        query.fields_.push_back(&*field);
        query.headings_.emplace_back(old_spelling ? typed : field->name);
        if (!field->unit.empty()) query.headings_.back() += fmt::format(" [{}]", field->unit);
    }
    return query;
}

Needs NvidiaQuery::needs() const {
    Needs needs = lists_processes_ ? Needs::process_memory | Needs::process_queues : Needs::nothing;
    for (const NvidiaField* field : fields_) needs |= field->needs;
    return needs;
}

std::string NvidiaQuery::heading() const {
    return with_heading_ ? join(headings_, ", ") + '\n' : "";
}

std::string NvidiaQuery::line_of(const NvidiaRow& row) const {
    std::vector<std::string> cells;
    for (const NvidiaField* field : fields_) {
        const auto value = field->get != nullptr ? field->get(row) : std::nullopt;
        cells.push_back(value ? unquoted_cell(*value) : "[N/A]");
        if (value && with_units_ && !field->unit.empty()) cells.back().append(" ").append(field->unit);
    }
    return join(cells, ", ") + '\n';
}

std::string NvidiaQuery::lines(std::span<const NvidiaRow> gpus) const {
    std::string text;
    for (const NvidiaRow& gpu : gpus) {
        if (!lists_processes_) {
            text += line_of(gpu);
            continue;
        }
        for (const NvidiaRow& row : process_rows_of(gpu)) {
            if (row.use->compute || !row.use->graphics) text += line_of(row);
        }
    }
    return text;
}

} // namespace gpuward::nvidia_smi

#include <algorithm>
#include <limits>
#include <set>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "capi/boundary.hpp"
#include "capi/handle.hpp"
#include "checks/readiness.hpp"
#include "model/selector.hpp"
#include "render/status_json.hpp"

using namespace gpuward;

struct gpuward_snapshot {
    explicit gpuward_snapshot(Snapshot taken) : data(std::move(taken)), rows(data.gpus.size() + 1) {
        rows[0] = process_rows(data);
        for (const ProcessRow& row : rows[0]) rows[row.use->gpu + 1].push_back(row);
    }

    Result<> check_index(int gpu, int least) const {
        if (gpu >= least && gpu < static_cast<int>(data.gpus.size())) return {};
        return fail_usage("there is no GPU {}: this node has {}", gpu, counted(data.gpus.size(), "GPU"));
    }

    Result<> check_was_read(Needs needs, std::string_view what) const {
        if (without(needs, data.needs) == Needs::nothing) return {};
        return fail_usage("this snapshot was taken without {}", what);
    }

    Result<const std::vector<ProcessRow>*> rows_of(int gpu) const {
        return check_index(gpu, GPUWARD_ALL_GPUS)
            .and_then([&] { return check_was_read(compute_process_needs, "GPUWARD_PROCESSES"); })
            .map([&] { return &rows[gpu + 1]; });
    }

    /// A copy that lasts as long as the snapshot.
    const char* keep(std::string text) const {
        const std::lock_guard lock(texts_mutex);
        return texts.insert(std::move(text)).first->c_str();
    }

    gpuward_value to_c(const Value& value) const {
        const double number = as_number(value).value_or(std::numeric_limits<double>::quiet_NaN());
        if (const auto* reason = std::get_if<Missing>(&value)) {
            return {GPUWARD_MISSING, 0, number, keep(std::string(name_of(*reason)))};
        }
        const char* text = keep(valid_utf8(as_text(value)));
        if (const auto* flag = std::get_if<bool>(&value)) return {GPUWARD_BOOLEAN, *flag ? 1 : 0, number, text};
        if (const auto* whole = std::get_if<std::int64_t>(&value)) return {GPUWARD_INTEGER, *whole, number, text};
        if (const auto* count = std::get_if<std::uint64_t>(&value)) {
            return {GPUWARD_INTEGER, static_cast<std::int64_t>(*count), number, text};
        }
        return {std::holds_alternative<double>(value) ? GPUWARD_NUMBER : GPUWARD_TEXT, 0, number, text};
    }

    const Snapshot data;
    std::vector<std::vector<ProcessRow>> rows; // of all GPUs, then of each
    mutable std::mutex texts_mutex;
    mutable std::set<std::string> texts;
};

static Result<Needs> snapshot_needs(const char* fields, unsigned flags) {
    constexpr unsigned known_flags =
        GPUWARD_PROCESSES | GPUWARD_GRAPHICS_CLIENTS | GPUWARD_COMMAND_LINES | GPUWARD_RANKS | GPUWARD_OCCUPANCY;
    if ((flags & ~known_flags) != 0) return fail_usage("unknown flags {:#x}", flags & ~known_flags);
    Needs needs = fields == nullptr ? usual_gpu_needs | Needs::availability | Needs::leases : Needs::leases;
    for (const std::string_view name : split(fields != nullptr ? fields : "", ',')) {
        const auto field = find_gpu_field(name);
        if (!field) return pass_on(field);
        needs |= (*field)->needs;
    }
    if (flags != 0) needs |= compute_process_needs;
    if ((flags & GPUWARD_GRAPHICS_CLIENTS) != 0) needs |= Needs::graphics_clients;
    if ((flags & GPUWARD_COMMAND_LINES) != 0) needs |= Needs::process_commands;
    if ((flags & GPUWARD_RANKS) != 0) needs |= Needs::process_ranks;
    if ((flags & GPUWARD_OCCUPANCY) != 0) needs |= Needs::process_occupancy;
    return needs;
}

gpuward_status gpuward_snapshot_take(gpuward_handle* handle, const char* fields, unsigned flags,
                                     gpuward_snapshot** snapshot) {
    return capi::guarded(handle != nullptr && snapshot != nullptr, [&]() -> Result<> {
        *snapshot = nullptr;
        auto taken = snapshot_needs(fields, flags).and_then([&](Needs needs) { return handle->collect(needs); });
        if (!taken) return pass_on(taken);
        if (taken->gpus.empty() && !taken->gpus_complete) return fail("{}", explain_no_gpus(*taken));
        if (wants_any(taken->needs, Needs::availability))
            checks::add_availability(*taken, handle->settings_or_defaults());
        *snapshot = new gpuward_snapshot(std::move(*taken));
        return {};
    });
}

void gpuward_snapshot_free(gpuward_snapshot* snapshot) {
    delete snapshot;
}

size_t gpuward_gpu_count(const gpuward_snapshot* snapshot) {
    return snapshot != nullptr ? snapshot->data.gpus.size() : 0;
}

gpuward_status gpuward_gpu_field(const gpuward_snapshot* snapshot, int gpu, const char* name, gpuward_value* value) {
    return capi::guarded(snapshot != nullptr && name != nullptr && value != nullptr, [&]() -> Result<> {
        const auto field = snapshot->check_index(gpu, 0).and_then([&] { return find_gpu_field(name); });
        if (!field) return pass_on(field);
        if (const auto read = snapshot->check_was_read((*field)->needs, name); !read) return read;
        *value = snapshot->to_c((*field)->get(snapshot->data.gpus[gpu]));
        return {};
    });
}

gpuward_status gpuward_select(const gpuward_snapshot* snapshot, const char* selectors, int* gpus, size_t capacity,
                              size_t* count) {
    const bool has_room = gpus != nullptr || capacity == 0;
    return capi::guarded(
        snapshot != nullptr && selectors != nullptr && count != nullptr && has_room, [&]() -> Result<> {
            const auto chosen = snapshot->check_was_read(selector_needs(selectors), "hip_index").and_then([&] {
                return select_gpus(selectors, snapshot->data.gpus);
            });
            if (!chosen) return pass_on(chosen);
            *count = chosen->size();
            std::copy_n(chosen->begin(), std::min(capacity, *count), gpus);
            return {};
        });
}

gpuward_status gpuward_process_count(const gpuward_snapshot* snapshot, int gpu, size_t* count) {
    return capi::guarded(snapshot != nullptr && count != nullptr, [&] {
        return snapshot->rows_of(gpu).map([&](const std::vector<ProcessRow>* rows) { *count = rows->size(); });
    });
}

gpuward_status gpuward_process_field(const gpuward_snapshot* snapshot, int gpu, size_t position, const char* name,
                                     gpuward_value* value) {
    return capi::guarded(snapshot != nullptr && name != nullptr && value != nullptr, [&]() -> Result<> {
        const auto rows = snapshot->rows_of(gpu);
        if (!rows) return pass_on(rows);
        if (position >= (*rows)->size())
            return fail_usage("position {} is past the last of {}", position, (*rows)->size());
        const auto field = find_process_field(name);
        if (!field) return pass_on(field);
        if (const auto read = snapshot->check_was_read((*field)->needs, name); !read) return read;
        *value = snapshot->to_c((*field)->get((**rows)[position]));
        return {};
    });
}

int gpuward_processes_complete(const gpuward_snapshot* snapshot) {
    if (snapshot == nullptr || !snapshot->rows_of(GPUWARD_ALL_GPUS)) return 0;
    return lists_every_process_on(all_indexes(snapshot->data), snapshot->data) ? 1 : 0;
}

int gpuward_processes_complete_on(const gpuward_snapshot* snapshot, int gpu) {
    if (snapshot == nullptr || !snapshot->check_index(gpu, 0) || !snapshot->rows_of(gpu)) return 0;
    return lists_every_process_on(snapshot->data.gpus[gpu], snapshot->data) ? 1 : 0;
}

int gpuward_own_processes_complete(const gpuward_snapshot* snapshot) {
    if (snapshot == nullptr || !snapshot->rows_of(GPUWARD_ALL_GPUS)) return 0;
    return snapshot->data.compute_processes_complete || snapshot->data.own_namespace_complete ? 1 : 0;
}

int gpuward_host_pids_visible(const gpuward_snapshot* snapshot) {
    return snapshot != nullptr && snapshot->data.host_pids_visible ? 1 : 0;
}

gpuward_status gpuward_snapshot_json(const gpuward_snapshot* snapshot, char** json) {
    return capi::guarded(snapshot != nullptr && json != nullptr,
                         [&] { return capi::hand_over(render::status_json(snapshot->data), json); });
}

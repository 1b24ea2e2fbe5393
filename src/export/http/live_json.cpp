#include "export/http/live_json.hpp"

#include <algorithm>

#include "base/json_writer.hpp"
#include "base/rounding.hpp"
#include "base/text.hpp"
#include "checks/occupants.hpp"
#include "model/finding_json.hpp"
#include "render/cells.hpp"
#include "render/holders.hpp"
#include "render/occupancy.hpp"
#include "render/remarks.hpp"
#include "render/status_json.hpp"

namespace gpuward::exporter {
namespace {

bool has_gpu(const std::vector<int>& gpus, const Gpu& gpu) {
    return std::ranges::count(gpus, gpu.index) > 0;
}

/// "allocated to job 41207 of alice". Leases are left out, since they have lines of their own.
std::vector<std::string> allocations_of(const Gpu& gpu, const Snapshot& snapshot) {
    std::vector<std::string> lines;
    for (const Allocation& allocation : snapshot.allocations) {
        if (allocation.source == AllocationSource::lease || !has_gpu(allocation.gpus, gpu)) continue;
        render::Line line = render::Line("allocated to ").add(render::owner_cell(allocation.owner));
        if (!allocation.user.empty()) line.add(" of ").add(allocation.user);
        lines.push_back(line.text({}));
    }
    return lines;
}

/// Why a free GPU is not one to take.
std::optional<std::string> objection_to_taking(const Gpu& gpu, const checks::Report& report) {
    if (render::occupancy_of(gpu) != render::Occupancy::free) return std::nullopt;
    if (auto unfit = render::why_unfit_though_free(gpu, report.findings); !unfit.empty()) return unfit;
    const auto given = allocations_of(gpu, report.snapshot);
    return given.empty() ? std::nullopt : std::optional("free, but " + given.front());
}

/// What `status` says under a GPU beside its processes.
std::vector<std::string> lines_under(const Gpu& gpu, const Snapshot& snapshot, bool has_process) {
    std::vector<std::string> lines;
    if (const auto bytes = checks::unowned_memory(gpu)) {
        lines.push_back(
            fmt::format("{} unattributed: {}", format_bytes(*bytes),
                        snapshot.processes_complete ? "no process accounts for it" : "perhaps a hidden process's"));
    }
    for (const Lease& lease : snapshot.leases) {
        if (has_gpu(lease.gpus, gpu)) lines.push_back(render::lease_line(lease).text({}));
    }
    if (lines.empty() && !has_process) {
        if (auto why = render::why_not_free(gpu, snapshot).text({}); !why.empty()) lines.push_back(std::move(why));
    }
    if (gpu.state != GpuState::active) lines.insert(lines.begin(), render::state_cell(gpu.state).text({}));
    // A free GPU's allocation is its objection, and a job that is at work needs no such line.
    if (!has_process && render::occupancy_of(gpu) != render::Occupancy::free)
        std::ranges::move(allocations_of(gpu, snapshot), std::back_inserter(lines));
    return lines;
}

void write_standings(JsonWriter& json, const timeline::Sample& sample) {
    const Snapshot& snapshot = sample.snapshot();
    std::vector<bool> has_process(snapshot.gpus.size());
    for (const ProcessRow& row : process_rows(snapshot)) has_process[row.use->gpu] = true;
    json.key("gpus").begin_array();
    for (const Gpu* gpu : sample.selected_gpus()) {
        const render::Occupancy occupancy = render::occupancy_of(*gpu);
        const auto objection = objection_to_taking(*gpu, sample.report);
        json.begin_object().member("index", gpu->index).member("occupancy", name_of(occupancy));
        json.member("offered", occupancy == render::Occupancy::free && !objection).member("objection", objection);
        json.member("remarks", lines_under(*gpu, snapshot, has_process[gpu->index])).end_object();
    }
    json.end_array();
}

void write_remarks(JsonWriter& json, const timeline::Sample& sample) {
    std::vector<render::Remark> remarks = render::remarks_on(sample.snapshot(), sample.gpus);
    if (auto queue = render::queue_remark(sample.snapshot())) remarks.push_back(std::move(*queue));
    if (!sample.snapshot().allocations_complete) {
        remarks.push_back({.topic = "allocations",
                           .text = "Not all could be read, so a free GPU may have been given to a job or pod."});
    }
    json.key("remarks").begin_array();
    for (const render::Remark& remark : remarks)
        json.begin_object().member("topic", remark.topic).member("text", remark.text).end_object();
    json.end_array();
}

void write_findings(JsonWriter& json, std::string_view name, const std::vector<Finding>& findings) {
    json.key(name).begin_array();
    for (const Finding& finding : findings) write_finding(json, finding);
    json.end_array();
}

} // namespace

std::string live_json(const timeline::Sample& sample, bool keeps_history) {
    std::vector<Finding> problems = checks::one_for_each_cause(sample.report.findings);
    std::erase_if(problems, [](const Finding& finding) { return finding.verdict <= Verdict::pass; });
    sort_worst_first(problems);

    JsonWriter json;
    json.begin_object()
        .member("schema", 1)
        .member("age_s", to_thousandths(Seconds(Clock::now() - sample.taken).count()));
    json.member("keeps_history", keeps_history);
    json.member("host_pids_visible", sample.snapshot().host_pids_visible)
        .member("verdict", name_of(sample.report.verdict()));
    write_findings(json, "results", checks::condensed(sample.report.findings));
    write_findings(json, "problems", problems);
    write_standings(json, sample);
    write_remarks(json, sample);
    json.key("status").raw(trim(render::status_json(sample.snapshot(), sample.gpus)));
    return json.end_object().finish();
}

} // namespace gpuward::exporter

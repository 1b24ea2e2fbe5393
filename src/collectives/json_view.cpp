#include "base/host_list.hpp"
#include "base/rounding.hpp"
#include "collectives/views.hpp"
#include "os/files.hpp"

namespace gpuward::collectives {
namespace {

void write_run(JsonWriter& json, const Run& run) {
    const Judgement& judgement = run.judgement;
    json.begin_object().member("hosts", run.hosts);
    json.member("op", run.operation.empty() ? std::nullopt : std::optional(run.operation));
    json.member("round", run.round > 0 ? std::optional(run.round) : std::nullopt);
    json.member("verdict", name_of(judgement.verdict)).member("outcome", name_of(run.outcome));
    json.member("avg_busbw_gb_per_s", run.average).member("peak_busbw_gb_per_s", run.peak);
    json.member("basis", name_of(judgement.basis)).member("judged_gb_per_s", judgement.value);
    json.member("limit_gb_per_s", judgement.limit);
    json.member("ranks", run.ranks > 0 ? std::optional(run.ranks) : std::nullopt).member("rows", run.rows);
    json.member("validated", run.validated);
    json.member("duration_s", run.took ? std::optional(to_thousandths(run.took->count())) : std::nullopt);
    json.member("message", judgement.message);
    json.member("output", run.output.empty() ? std::nullopt : std::optional<std::string_view>(run.output)).end_object();
}

} // namespace

std::string collectives_json(const CollectivesReport& report) {
    JsonWriter json;
    render::write_check_members(json.begin_object(), report.findings, os::host_name(),
                                std::chrono::system_clock::now());
    json.member("suspects", report.suspects).member("suspect_list", compress_host_list(report.suspects));
    json.member("bad_links", report.bad_links)
        .member("rounds", report.rounds)
        .member("interrupted", report.interrupted);
    json.key("runs").begin_array();
    for (const Run& run : report.runs) write_run(json, run);
    return json.end_array().end_object().finish();
}

} // namespace gpuward::collectives

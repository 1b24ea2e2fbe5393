#include "export/http/past_answers.hpp"

#include <algorithm>
#include <cerrno>

#include "base/json_writer.hpp"
#include "base/lists.hpp"
#include "base/rounding.hpp"
#include "history/holders.hpp"
#include "history/series.hpp"
#include "render/history_views.hpp"

namespace gpuward::exporter {
namespace {

constexpr std::size_t steps_in_a_series = 240;
constexpr std::uint64_t largest_answer = 4 * MiB;

using WatchedIds = std::optional<std::vector<std::string>>;

bool is_among(const std::vector<std::string>& watched, std::string_view id) {
    return std::ranges::any_of(watched, [&](const std::string& one) { return stand_for_each_other(one, id); });
}

void keep_to(const std::vector<std::string>& watched, std::vector<PastEvent>& events) {
    const auto is_elsewhere = [&](const std::string& id) { return !is_among(watched, id); };
    std::erase_if(events, [&](const PastEvent& event) {
        return event.ids.empty() ? !event.device.empty() && is_elsewhere(event.device)
                                 : std::ranges::all_of(event.ids, is_elsewhere);
    });
    for (PastEvent& event : events) std::erase_if(event.ids, is_elsewhere);
}

Result<std::string> job_answer(const sources::Origin& origin, const history::JobQuery& query,
                               const WatchedIds& watched) {
    auto report = history::read_job(origin, query);
    if (!watched) return report.map(render::job_json);
    if (!report && !report.error().is_usage && report.error().system_code != ENOENT) return pass_on(report);
    // Even an error could tell what has run elsewhere on the node, so they all read alike.
    const auto is_watched = [&](const JobGpu& gpu) { return is_among(*watched, gpu.id); };
    if (!report || std::ranges::none_of(report->gpus, is_watched)) {
        return Failure(Error{
            fmt::format("{} {} is not in the history of the GPUs that this monitor watches", query.kind, query.name),
            ENOENT});
    }
    // Its figures and conclusions are over all its GPUs.
    if (!std::ranges::all_of(report->gpus, is_watched)) {
        return Failure(
            Error{fmt::format("{} {} also had GPUs that this monitor does not watch; run gpuward job on the node",
                              query.kind, query.name),
                  EPERM});
    }
    keep_to(*watched, report->events);
    for (Conclusion& conclusion : report->conclusions)
        std::erase_if(conclusion.ids, [&](const std::string& id) { return !is_among(*watched, id); });
    return render::job_json(*report);
}

std::string series_json(const HistoryReport& period, const std::vector<history::GpuSeries>& all) {
    const auto whole = [](const std::optional<double>& value) { return value ? rounded(*value) : value; };
    JsonWriter json;
    json.begin_object().member("schema", 1).member("since", format_time(period.since));
    json.member("until", format_time(period.until)).key("gpus").begin_array();
    for (const history::GpuSeries& one : all) {
        json.begin_object().member("id", one.gpu.id).member("index", one.gpu.index);
        json.member("memory_total_bytes", one.memory_total_bytes)
            .member("busy_percent", mapped(one.busy_percent, whole));
        json.member("memory_used_bytes", one.memory_used_bytes).member("power_w", mapped(one.power_w, whole));
        json.end_object();
    }
    return json.end_array().end_object().finish();
}

Result<std::string> period_answer(const sources::Origin& origin, const PastRequest& request, const Snapshot& node,
                                  const std::optional<std::vector<int>>& watched) {
    const history::HistoryQuery query{
        .since = request.since, .until = request.until, .gpus = watched ? format_number_list(*watched) : ""};
    auto report = history::read_history(origin, query, node);
    if (!report) return pass_on(report);
    if (request.route == PastRequest::Route::series) {
        return history::read_series(origin, report->gpus, report->since, report->until, steps_in_a_series)
            .map([&](const std::vector<history::GpuSeries>& all) { return series_json(*report, all); });
    }
    if (watched) keep_to(ids_of(node, *watched), report->events);
    return render::history_json(*report);
}

} // namespace

Result<std::string> answer_about_the_past(const sources::Origin& origin, const PastRequest& request,
                                          const Snapshot& node, const std::optional<std::vector<int>>& watched) {
    // To `history`, an empty list means all.
    if (watched && watched->empty()) return fail("none of the GPUs that this monitor watches is there");
    auto answer = request.route == PastRequest::Route::job
                      ? job_answer(origin, request.job, watched ? WatchedIds(ids_of(node, *watched)) : std::nullopt)
                      : period_answer(origin, request, node, watched);
    if (answer && answer->size() > largest_answer) {
        return fail_usage("the answer is over {} MiB; ask for a shorter period, or run gpuward on the node",
                          largest_answer / MiB);
    }
    return answer;
}

} // namespace gpuward::exporter

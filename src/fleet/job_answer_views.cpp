#include <algorithm>
#include <map>

#include "base/lists.hpp"
#include "base/rounding.hpp"
#include "base/text.hpp"
#include "base/times.hpp"
#include "fleet/job_answers.hpp"
#include "fleet/json_copy.hpp"
#include "render/history_views.hpp"
#include "render/json_record.hpp"

namespace gpuward::fleet {
namespace {

using JobAnswers = std::vector<JobAnswer>;

/// Over the hosts that know the job.
struct JobTotals {
    std::vector<std::string> users;
    std::optional<std::string> start, end;
    Reading<double> gpu_seconds = Missing::unread, energy_j = Missing::unread;
};

JobTotals totals_of(const JobAnswers& answers) {
    JobTotals totals;
    bool is_running = false, lacks_time = false, lacks_energy = false;
    for (const JobAnswer& answer : answers) {
        if (answer.kind != JobAnswer::Kind::known) continue;
        const Json& job = answer.summary;
        for (const Json& user : job["users"].items) totals.users.push_back(user.text);
        // Times in this form sort as text.
        totals.start = std::min(totals.start.value_or(job["start"].text), job["start"].text);
        totals.end = std::max(totals.end.value_or(""), job["end"].text);
        is_running = is_running || !job["end"].is(Json::Kind::string);
        const auto seconds = job["gpu_seconds"].number();
        if (seconds) totals.gpu_seconds = totals.gpu_seconds.value_or(0) + *seconds;
        lacks_time = lacks_time || !seconds;
        const auto energy = job["energy_j"].number();
        if (energy) totals.energy_j = totals.energy_j.value_or(0) + *energy;
        lacks_energy = lacks_energy || (!energy && (!seconds || *seconds > 0));
    }
    totals.users = sorted_set(std::move(totals.users));
    if (is_running) totals.end.reset();
    if (lacks_time) totals.gpu_seconds = Missing::unread;
    if (lacks_energy) totals.energy_j = Missing::unsupported;
    return totals;
}

/// Null where the hosts disagree, as they may about a PID. One that has no value does not disagree.
void write_agreed(JsonWriter& json, std::string_view key, const JobAnswers& answers) {
    std::vector<std::string> values;
    for (const JobAnswer& answer : answers) {
        if (answer.summary[key].is(Json::Kind::string)) values.push_back(answer.summary[key].text);
    }
    values = sorted_set(std::move(values));
    json.member(key, values.size() == 1 ? std::optional(values.front()) : std::nullopt);
}

void write_rows_with_hosts(JsonWriter& json, std::string_view key, const JobAnswers& answers) {
    json.key(key).begin_array();
    for (const JobAnswer& answer : answers) {
        for (const Json& row : answer.summary[key].items) {
            json.begin_object().member("host", answer.host);
            for (const Json& member : row.items) {
                if (member.key != "host") write_copy(json.key(member.key), member);
            }
            json.end_object();
        }
    }
    json.end_array();
}

std::string host_figures(const Json& job) {
    std::vector<std::string> parts;
    if (const auto duration = job["duration_s"].number(); duration && *duration >= 0 && *duration < 1e10)
        parts.push_back(format_duration(Seconds(*duration)));
    if (const auto start = parse_time(job["start"].text, std::chrono::system_clock::now()); start && !parts.empty())
        parts.back() += " from " + render::day_and_time(*start);
    if (!job["end"].is(Json::Kind::string)) parts.emplace_back("still there");
    const std::size_t used = job["ids"].items.size(), allocated = job["allocated_ids"].items.size();
    if (allocated > 0) parts.push_back(counted(allocated, "GPU") + " allocated");
    if (used > 0 || job["has_readings"].text == "true") parts.push_back(counted(used, "GPU") + " used");
    if (const auto load = job["mean_busy_percent"].number()) parts.push_back(fmt::format("load {:.0f}%", *load));
    if (const auto idle = job["idle_percent"].number()) parts.push_back(fmt::format("idle {:.0f}% of the time", *idle));
    if (const auto peak = job["peak_memory_bytes"].whole_number())
        parts.push_back("peak memory " + format_bytes(*peak));
    return join(parts, ", ") + ".";
}

std::string host_section(const JobAnswer& answer, const Display& display) {
    const Json& job = answer.summary;
    const std::string name = answer.host + (job["simulated"].text == "true" ? " (simulated)" : "");
    const std::string text =
        render::paint(render::paragraph(name + ": " + host_figures(job), 2, display), render::Tone::heading, display) +
        "\n";
    const auto conclusions = mapped(job["conclusions"].items, [](const Json& one) {
        return Conclusion{one["kind"].text, one["message"].text, {}, one["suspected"].text == "true"};
    });
    if (!conclusions.empty()) return text + render::text_of(render::conclusion_lines(conclusions, display), display);
    if (job["has_readings"].text != "true")
        return text + "  No fault is on record, and there are no samples of its time.\n";
    return text + "  Its GPUs give no cause" +
           (job["gaps"].items.empty() ? ".\n" : ", but part of its time was not recorded.\n");
}

std::string totals_line(const JobAnswers& answers) {
    const std::size_t known = hosts_that(answers, JobAnswer::Kind::known).size();
    if (known == 0) return "No host that answered knows it.";
    const JobTotals totals = totals_of(answers);
    std::string line = fmt::format("On {} of {}: ", known, counted(answers.size(), "host"));
    line += totals.gpu_seconds ? fmt::format("{:.2f} GPU-hours", *totals.gpu_seconds / 3600) : "GPU time not known";
    if (totals.energy_j) line += ", " + format_energy(*totals.energy_j);
    return line + (totals.users.empty() ? "" : ", by " + join(totals.users, ", ")) + ".";
}

std::string lines_by_reason(const JobAnswers& answers, JobAnswer::Kind kind, std::string_view lead,
                            const Display& display) {
    std::map<std::string, Hosts> by_reason;
    for (const JobAnswer& answer : answers) {
        if (answer.kind == kind) by_reason[answer.error].push_back(answer.host);
    }
    std::string text;
    for (const auto& [reason, hosts] : by_reason)
        text += render::paragraph(fmt::format("{} {}: {}", lead, compress_host_list(hosts), reason), 2, display) + "\n";
    return text;
}

} // namespace

std::string job_answers_text(const JobAnswers& answers, const Display& display) {
    std::string text;
    for (const JobAnswer& answer : answers) {
        if (answer.kind == JobAnswer::Kind::known) text += host_section(answer, display) + "\n";
    }
    return text + render::paragraph(totals_line(answers), 2, display) + "\n" +
           lines_by_reason(answers, JobAnswer::Kind::not_known, "Not known on", display) +
           lines_by_reason(answers, JobAnswer::Kind::silent, "No answer from", display);
}

std::string job_answers_json(const JobAnswers& answers) {
    const JobTotals totals = totals_of(answers);
    JsonWriter json;
    render::JsonRecord record(json);
    json.member("schema", 1).member("simulated", std::ranges::any_of(answers, [](const JobAnswer& answer) {
                                        return answer.summary["simulated"].text == "true";
                                    }));
    for (const char* key : {"kind", "slurm_job", "slurm_sluid", "pod_uid", "pod_name", "pod_namespace", "container_id"})
        write_agreed(json, key, answers);
    json.member("users", totals.users).member("start", totals.start).member("end", totals.end);
    record.add("gpu_seconds", totals.gpu_seconds.map(to_thousandths));
    record.add("energy_j", totals.energy_j.map(to_thousandths));
    json.member("not_known", hosts_that(answers, JobAnswer::Kind::not_known));
    json.member("unanswered", hosts_that(answers, JobAnswer::Kind::silent));
    write_rows_with_hosts(json, "conclusions", answers);
    write_rows_with_hosts(json, "events", answers);
    json.key("hosts").begin_array();
    for (const JobAnswer& answer : answers) {
        const bool is_known = answer.kind == JobAnswer::Kind::known;
        json.begin_object().member("host", answer.host);
        json.member("error", is_known ? std::nullopt : std::optional(answer.error));
        json.key("job").raw(is_known ? std::string_view(answer.document) : "null").end_object();
    }
    json.end_array();
    record.end();
    return json.finish();
}

} // namespace gpuward::fleet

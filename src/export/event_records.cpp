#include "export/event_records.hpp"

#include "base/lists.hpp"
#include "base/rounding.hpp"
#include "model/finding_json.hpp"
#include "model/workload.hpp"

namespace gpuward::exporter {
namespace {

EventRecord record_of(const timeline::VerdictChanged& change) {
    const Finding& finding = change.finding;
    const RecordSeverity severity = finding.verdict == Verdict::fail  ? RecordSeverity::error
                                    : finding.verdict > Verdict::pass ? RecordSeverity::warn
                                                                      : RecordSeverity::info;
    EventRecord record{.time = change.time, .severity = severity, .event = "check", .body = checks::one_line(finding)};
    visit_members(finding, [&]<class T>(std::string_view key, const T& value) {
        // A record names GPUs by their ids alone, since indexes shift when a GPU drops out.
        if constexpr (std::is_same_v<T, std::optional<double>>) {
            record.attributes.push_back({std::string(key), value ? *value : AttributeValue()});
        } else if constexpr (!std::is_same_v<T, std::vector<int>>) {
            record.attributes.push_back(
                {std::string(key), key == "action" && value.empty() ? AttributeValue() : value});
        }
    });
    return record;
}

AttributeValue text_or_null(const std::string& text) {
    return text.empty() ? AttributeValue() : text;
}

AttributeValue thousandths_or_null(const Reading<double>& number) {
    return number ? rounded(*number * 1000) / 1000 : AttributeValue();
}

EventRecord record_of(const timeline::AccountClosed& closed) {
    const timeline::Account& account = closed.account;
    const Ownership& owner = account.owner;
    const Workload work = Workload::of(owner);
    const bool is_job = work.is_trusted_job(), is_pod = work.kind == WorkloadKind::pod;
    const std::string noun = is_job ? "job" : is_pod ? "pod" : "container";
    const std::string name = is_pod && !owner.pod_name.empty() ? owner.pod_namespace + "/" + owner.pod_name : work.id;
    const auto ids = mapped(account.loads, [](const auto& load) { return load.first; });
    const timeline::Mean load = account.busy_percent();
    const auto& memory = account.peak_memory_bytes;
    Attributes attributes{
        {"kind", is_job ? "slurm_job" : noun},
        {"slurm_job", text_or_null(owner.slurm_job)},
        {"slurm_sluid", text_or_null(owner.slurm_sluid)},
        {"pod_uid", text_or_null(owner.pod_uid)},
        {"pod_name", text_or_null(owner.pod_name)},
        {"pod_namespace", text_or_null(owner.pod_namespace)},
        {"container_id", is_job || is_pod ? AttributeValue() : owner.container_id},
        {"users", std::vector(account.users.begin(), account.users.end())},
        {"ids", ids},
        {"start", format_time(account.start)},
        {"end", format_time(account.end)},
        {"duration_s", thousandths_or_null(account.duration.count())},
        {"gpu_seconds", thousandths_or_null(account.gpu_seconds)},
        {"mean_busy_percent", thousandths_or_null(load.value())},
        {"peak_busy_percent", thousandths_or_null(load.peak)},
        {"peak_memory_bytes", memory ? static_cast<std::int64_t>(*memory) : AttributeValue()},
        {"energy_j", thousandths_or_null(account.energy_j())},
        {"shared", account.sharing == timeline::Sharing::unsure ? AttributeValue()
                                                                : account.sharing == timeline::Sharing::shared},
        {"seen_from_start", account.seen_from_start},
        {"finished", closed.finished}};
    return {.time = account.end,
            .event = "job",
            .body = fmt::format("{} {} {} {:.0f} GPU-seconds", noun, name,
                                closed.finished ? "left the GPUs after" : "has so far used", account.gpu_seconds),
            .attributes = std::move(attributes)};
}

} // namespace

std::vector<EventRecord> check_records(const checks::Report& report) {
    return mapped(checks::condensed(report.findings), [&](const Finding& finding) {
        return record_of(timeline::VerdictChanged{report.snapshot.time, finding});
    });
}

std::vector<EventRecord> event_records(const std::vector<timeline::Event>& events) {
    return mapped(events, [](const timeline::Event& event) {
        return std::visit([](const auto& typed) { return record_of(typed); }, event);
    });
}

} // namespace gpuward::exporter
